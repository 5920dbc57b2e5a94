"""An exact branch-and-bound search for the best subsets of a logistic model's terms.

No model fits better than a model that contains it, which prunes whole subtrees. One pass over the
rows bounds a model's likelihood closely enough to prune most others without fitting them.
"""

from bisect import insort
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from crcrisk.stats.inference import Floats, Integers
from crcrisk.stats.logistic import fit_maximum_likelihood
from crcrisk.stats.newton import LogisticFit, solve_information

TermSet = frozenset[str]

# The bound is exact only where the full model's gradient is exactly zero.
_DEVIANCE_SLACK = 1e-3
_MAX_RELATIVE_CHANGE = 0.99
_TINY = 1e-300


class Submodels:
    """Cached fits of subsets of `terms`, which maps each term to its columns of `design`.

    Other columns, such as the intercept, are in every model.
    """

    def __init__(
        self,
        design: Floats,
        outcome: ArrayLike,
        terms: Mapping[str, Sequence[int]],
        weights: ArrayLike | None = None,
    ) -> None:
        self.columns, self.terms = np.ascontiguousarray(design.T), terms
        self.outcome = np.asarray(outcome, dtype=float)
        self.weights = np.ones(len(design)) if weights is None else np.asarray(weights, dtype=float)
        self.full = fit_maximum_likelihood(self.columns.T, self.outcome, weights=self.weights)
        self._fits = {frozenset(terms): self.full}
        self._risk = expit(self.full.coefficients @ self.columns)
        variance = self.weights * self._risk * (1 - self._risk)
        self._information = (self.columns * variance) @ self.columns.T

    def order_terms(self, model: TermSet) -> tuple[str, ...]:
        return tuple(term for term in self.terms if term in model)

    def list_columns(self, model: TermSet) -> Integers:
        absent = {column for term in self.terms.keys() - model for column in self.terms[term]}
        return np.array([c for c in range(len(self.columns)) if c not in absent], dtype=np.int64)

    def fit(self, model: TermSet) -> LogisticFit:
        if model not in self._fits:
            columns, is_regular = self.list_columns(model), np.isfinite(self.full.covariance).all()
            self._fits[model] = fit_maximum_likelihood(
                self.columns[columns].T,
                self.outcome,
                weights=self.weights,
                start=self._approximate_coefficients(columns)[columns] if is_regular else None,
            )
        return self._fits[model]

    def count_parameters(self, columns: Iterable[int]) -> int:
        """Return the minimum number of parameters that `columns` add to any model."""
        return sum(not self.full.aliased[column] for column in columns)

    def bound_deviance(self, model: TermSet) -> float:
        """Return a lower bound on the deviance of `model`.

        By duality, twice the entropy of any risks that satisfy the model's score equations is such
        a bound. The full model's risks satisfy them, also after a linear move towards the
        approximate coefficients.
        """
        if model in self._fits:
            return -2 * self._fits[model].log_likelihood
        shift = (
            self._approximate_coefficients(self.list_columns(model)) - self.full.coefficients
        ) @ self.columns
        decrease = self._risk * shift
        increase = shift - decrease
        max_change = max(-increase.min(), decrease.max(), _MAX_RELATIVE_CHANGE)
        risk = self._risk * (1 + increase * (_MAX_RELATIVE_CHANGE / max_change))
        expected = sum(self.weights @ (p * np.log(p + _TINY)) for p in (risk, 1 - risk))
        return float(-2 * expected) - _DEVIANCE_SLACK

    def approximate_deviance(self, model: TermSet) -> float:
        """Return the deviance of `model` under a quadratic approximation at the full model."""
        shift = self._approximate_coefficients(self.list_columns(model)) - self.full.coefficients
        return float(shift @ self._information @ shift - 2 * self.full.log_likelihood)

    def _approximate_coefficients(self, columns: Integers) -> Floats:
        """Return the optimum over `columns` under the same quadratic approximation."""
        rows, coefficients = self._information[columns], np.zeros(len(self.columns))
        coefficients[columns] = solve_information(rows[:, columns], rows @ self.full.coefficients)
        return coefficients


def find_lowest_scores(
    models: Submodels,
    per_parameter: float,
    *,
    keep: int,
    margin: float,
    per_term: Mapping[str, float] | None = None,
    min_terms: int = 0,
) -> dict[TermSet, float]:
    """Return the `keep` best models and all within `margin` of the last, with their scores.

    A score is the deviance, plus `per_parameter` for each parameter and `per_term` for each term.
    """
    term_penalties = per_term or dict.fromkeys(models.terms, 0.0)
    scores: dict[TermSet, float] = {}
    ranked = [np.inf] * keep

    base_penalty = per_parameter * models.count_parameters(models.list_columns(frozenset()))
    min_penalties = {
        t: per_parameter * models.count_parameters(term_columns) + term_penalties[t]
        for t, term_columns in models.terms.items()
    }

    def compute_min_penalty(model: TermSet) -> float:
        return base_penalty + sum(map(min_penalties.__getitem__, model))

    def get_score_limit() -> float:
        return ranked[keep - 1] + margin

    def record_score(model: TermSet) -> None:
        if model not in scores and len(model) >= min_terms:
            fit = models.fit(model)
            penalty = per_parameter * fit.parameters + sum(
                term_penalties[term] for term in sorted(model)
            )
            scores[model] = penalty - 2 * fit.log_likelihood
            insort(ranked, scores[model])

    def search_subtree(fixed: TermSet, free: list[str]) -> None:
        """Search the models that have all of `fixed` and any subset of `free`."""
        superset = fixed.union(free)
        deviance = models.bound_deviance(superset)
        if deviance + compute_min_penalty(superset) < get_score_limit():
            record_score(superset)
        # The weakest term is dropped first, so that the limit is tight when the strongest is.
        for index in reversed(range(len(free))):
            included, remaining = fixed.union(free[:index]), free[index + 1 :]
            max_reduction = sum(
                min_penalties[term] for term in remaining if min_penalties[term] < 0
            )
            if deviance + compute_min_penalty(included) + max_reduction < get_score_limit():
                search_subtree(included, remaining)

    all_terms = frozenset(models.terms)
    drop_scores = {
        term: models.approximate_deviance(all_terms - {term})
        + compute_min_penalty(all_terms - {term})
        for term in models.terms
    }
    # Scoring good models first, and ordering terms by strength, prunes the most subtrees.
    record_score(all_terms)
    full_score = compute_min_penalty(all_terms) - 2 * models.full.log_likelihood
    record_score(frozenset(term for term in models.terms if drop_scores[term] > full_score))
    search_subtree(frozenset(), sorted(models.terms, key=lambda term: -drop_scores[term]))
    return {model: value for model, value in scores.items() if value < get_score_limit()}
