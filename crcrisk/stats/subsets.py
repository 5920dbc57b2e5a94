"""Variable selection for a logistic model. A categorical variable's columns enter together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from crcrisk.stats.auc import compute_auc
from crcrisk.stats.inference import Flags, Floats, Integers
from crcrisk.stats.logistic import fit_logistic
from crcrisk.stats.newton import LogisticFit
from crcrisk.stats.subset_search import Submodels, TermSet, find_lowest_scores

# AICs this close are tied, and the model with fewer variables wins.
_AIC_DECIMALS = 6


@dataclass(frozen=True)
class CandidateBlocks:
    blocks: Mapping[str, Floats]
    """Each variable's columns, stored as rows."""
    outcome: Floats
    weights: Floats | None = None

    def build_design_matrix(self, variables: Sequence[str]) -> Floats:
        return np.vstack([np.ones(len(self.outcome)), *(self.blocks[v] for v in variables)]).T

    def locate_columns(self, variables: Sequence[str]) -> dict[str, range]:
        """Return the columns of each of `variables` in their design, after the intercept."""
        edges = accumulate((len(self.blocks[name]) for name in variables), initial=1)
        return {name: range(*ends) for name, ends in zip(variables, pairwise(edges), strict=True)}

    def select_rows(self, mask: Flags) -> CandidateBlocks:
        blocks = {name: block.compress(mask, axis=1) for name, block in self.blocks.items()}
        weights = None if self.weights is None else self.weights[mask]
        return CandidateBlocks(blocks, self.outcome[mask], weights)


class Subset(NamedTuple):
    variables: tuple[str, ...]
    fit: LogisticFit

    @property
    def rank(self) -> tuple[float, int, tuple[str, ...]]:
        return round(self.fit.aic, _AIC_DECIMALS), len(self.variables), self.variables


class ForwardStep(NamedTuple):
    variables: tuple[str, ...]
    """In order of entry."""
    candidates: dict[str, float]
    """The mean cross-validated AUC of each variable that could have entered."""

    @property
    def auc(self) -> float:
        return self.candidates[self.variables[-1]]


def find_best_subsets(data: CandidateBlocks, keep: int, max_variables: int) -> list[Subset]:
    """Return the `keep` non-empty subsets with the lowest AIC, best first.

    If there are more than `max_variables`, backward elimination by AIC first reduces them to that.
    """
    models = _build_submodels(data, tuple(data.blocks))
    while len(models.terms) > max_variables:
        smaller = (frozenset(models.terms) - {name} for name in models.terms)
        models = _build_submodels(data, _rank_subsets(models, smaller)[0].variables)
    results = find_lowest_scores(models, 2, keep=keep, margin=10**-_AIC_DECIMALS, min_terms=1)
    return _rank_subsets(models, results)[:keep]


def compute_akaike_weights(aics: Sequence[float]) -> Floats:
    support = np.exp((min(aics) - np.array(aics)) / 2)
    return np.asarray(support / support.sum(), dtype=float)


def select_forward_by_auc(data: CandidateBlocks, folds: Integers) -> list[ForwardStep]:
    """Repeatedly add the variable with the highest mean AUC over the held-out `folds`."""
    splits = [
        (data.select_rows(folds != fold), data.select_rows(folds == fold))
        for fold in np.unique(folds)
    ]
    splits = [(training, held_out) for training, held_out in splits if np.ptp(held_out.outcome)]
    selected: tuple[str, ...] = ()
    warm_start: list[Floats | None] = [None] * len(splits)
    steps = []
    while splits and len(selected) < len(data.blocks):
        trials = {
            name: [
                _evaluate_candidate(*split, (*selected, name), b)
                for split, b in zip(splits, warm_start, strict=True)
            ]
            for name in data.blocks
            if name not in selected
        }
        aucs = {name: float(np.mean([a for a, _ in results])) for name, results in trials.items()}
        selected = (*selected, max(aucs, key=lambda name: aucs[name]))
        warm_start = [coefficients for _, coefficients in trials[selected[-1]]]
        steps.append(ForwardStep(selected, aucs))
    return steps


def _evaluate_candidate(
    training: CandidateBlocks,
    held_out: CandidateBlocks,
    variables: Sequence[str],
    warm_start: Floats | None,
) -> tuple[float, Floats]:
    design = training.build_design_matrix(variables)
    start = (
        None if warm_start is None else np.pad(warm_start, (0, design.shape[1] - len(warm_start)))
    )
    fit = fit_logistic(design, training.outcome, weights=training.weights, start=start)
    scores = compute_linear_predictor(held_out.build_design_matrix(variables), fit.coefficients)
    return compute_auc(held_out.outcome, scores, held_out.weights), fit.coefficients


def compute_linear_predictor(design: Floats, coefficients: Floats) -> Floats:
    """Return `design` @ `coefficients`, summed by column so that equal rows stay exactly tied."""
    total = np.zeros(len(design))
    for column, coefficient in zip(design.T, coefficients, strict=True):
        total += coefficient * column
    return total


def _build_submodels(data: CandidateBlocks, variables: Sequence[str]) -> Submodels:
    return Submodels(
        data.build_design_matrix(variables),
        data.outcome,
        data.locate_columns(variables),
        data.weights,
    )


def _rank_subsets(models: Submodels, selected: Iterable[TermSet]) -> list[Subset]:
    subsets = [Subset(models.order_terms(model), models.fit(model)) for model in selected]
    return sorted(subsets, key=lambda subset: subset.rank)
