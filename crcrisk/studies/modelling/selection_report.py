"""Rows and notes that describe each fitted selector."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crcrisk import progress
from crcrisk.stats.auc import estimate_auc
from crcrisk.stats.calibration import (
    assign_risk_groups,
    compute_brier_scores,
    compute_hosmer_lemeshow,
)
from crcrisk.stats.inference import (
    Estimate,
    Flags,
    Floats,
    compute_percentile_limits,
    estimate_proportion,
)
from crcrisk.stats.logistic import compute_generalised_r2
from crcrisk.stats.subsets import compute_akaike_weights
from crcrisk.studies.modelling.coefficients import Row, count_events, list_coefficients
from crcrisk.studies.modelling.dataset import Dataset
from crcrisk.studies.modelling.design_matrix import DesignMatrix, format_column_label
from crcrisk.studies.modelling.estimators import LogisticEstimator
from crcrisk.studies.modelling.selectors import (
    BestSubsetSelector,
    ForwardAucSelector,
    LassoAveragingSelector,
    Selector,
    UnivariableSelector,
    reduce_penalties,
)
from crcrisk.studies.modelling.spec import ModelSpec

_MAX_TERMS_TO_LIST_ALL_SUBSETS = 8
_LISTED_SUBSET_COUNT = 20
_PATH_PENALTY_COUNT, _PATH_MIN_PENALTY_RATIO = 30, 0.01
_PLAIN_FIT = ModelSpec(shrinkage="none", missing="mean")


@dataclass(frozen=True)
class ModelNote:
    """A row of `results.notes`. `text` contains no counts from the data."""

    topic: str
    code: str
    text: str
    parameters: dict[str, Any] = field(default_factory=dict)


type Findings = Iterator[tuple[str, Row] | ModelNote]
"""Notes, and rows paired with the short name of their result table."""


def describe_screening(selector: UnivariableSelector, unusable_terms: Sequence[str]) -> Findings:
    design = selector.design_
    for name in design.terms:
        estimator = _fit_terms(design, [name])
        auc = estimate_auc(design.dataset.outcome, estimator.training_log_odds).limits
        shared = dict(zip(("auc", "auc_lower", "auc_upper"), auc, strict=True)) | {
            "df": selector.tests_[name].df,
            "variable_p_value": selector.tests_[name].p_value,
            "p_threshold": selector.threshold,
            "status": selector.get_status(name),
        }
        for row in list_coefficients(estimator, intercept=False):
            yield "screening", row | shared
    for name in unusable_terms:
        yield "screening", {"term": name, "variable": name, "status": "no_variation"}
    if not selector.selected_:
        text = "No variable passed screening, so the model is the intercept."
        yield ModelNote("selection", "none_passed_screening", text)


def describe_subsets(selector: BestSubsetSelector) -> Findings:
    term_count, limit = len(selector.design_.terms), selector.spec.max_subset_variables
    if term_count > limit:
        yield ModelNote(
            "subset_limit",
            "backward_elimination",
            f"More than {limit} variables passed screening, so backward elimination by AIC cut "
            f"them to {limit} before all subsets were compared.",
            {"limit": limit},
        )
    lists_all = min(term_count, limit) <= _MAX_TERMS_TO_LIST_ALL_SUBSETS
    count = 2**_MAX_TERMS_TO_LIST_ALL_SUBSETS if lists_all else _LISTED_SUBSET_COUNT
    subsets = selector.rank_subsets(count)
    aics = [subset.fit.aic for subset in subsets]
    for rank, (subset, weight) in enumerate(
        zip(subsets, compute_akaike_weights(aics), strict=True), 1
    ):
        fit = subset.fit
        values = {"aic": fit.aic, "delta_aic": fit.aic - aics[0], "parameters": fit.parameters}
        values |= {"akaike_weight": weight} if lists_all else {}
        measures = {metric: Estimate(value) for metric, value in values.items()}
        labels = {"variables": " + ".join(subset.variables), "chosen": rank == 1}
        yield from _build_rows(selector, "all_subsets", rank, measures, labels)


def describe_forward_steps(
    selector: ForwardAucSelector,
    final_terms: Sequence[str],
    test: Dataset | None,
    test_subgroups: Mapping[str, Flags],
) -> Findings:
    training = selector.design_.dataset
    best = max(selector.steps, key=lambda step: step.auc, default=None)
    for number, step in enumerate(selector.steps, start=1):
        model = _fit_terms(selector.design_, step.variables).predictor
        samples = {("train", "all"): (training.outcome, model.predict(training.rows))}
        if test is not None:
            risks = model.predict(test.rows)
            samples["test", "all"] = test.outcome, risks
            samples |= {("test", k): (test.outcome[m], risks[m]) for k, m in test_subgroups.items()}
        labels = {
            "variable": step.variables[-1],
            "variables": " + ".join(step.variables),
            "chosen": step is best,
        }
        measures, overrides = {"auc": Estimate(step.auc)}, {"split": "cross_validation"}
        yield from _build_rows(selector, "forward_auc", number, measures, labels | overrides)
        for (split, subgroup), (outcome, risks) in samples.items():
            is_scored = ~np.isnan(risks)
            measures = {"auc": estimate_auc(outcome[is_scored], risks[is_scored]).limits}
            overrides = {"split": split, "subgroup": subgroup, **count_events(outcome[is_scored])}
            yield from _build_rows(selector, "forward_auc", number, measures, labels | overrides)
    by_auc, subject = (
        best.variables if best else (),
        "The lowest AIC and the highest cross-validated AUC",
    )
    if set(by_auc) == set(final_terms):
        yield ModelNote("selection", "aic_and_auc_agree", f"{subject} agree on the predictors.")
    else:
        names = {"by_aic": ", ".join(final_terms), "by_auc": ", ".join(by_auc)}
        text = f"{subject} disagree. AIC chose {names['by_aic']}; AUC chose {names['by_auc']}."
        yield ModelNote("selection", "aic_and_auc_disagree", text, names)


def describe_lasso_averaging(selector: LassoAveragingSelector) -> Findings:
    ordered = selector.design_.select_terms(selector.entry_penalties_)
    yield from _describe_entry_order(selector, ordered)
    yield from _describe_lasso_path(ordered)
    yield from _describe_top_models(selector)
    inclusion = selector.average_.inclusion
    for rank, name in enumerate(sorted(inclusion, key=lambda n: -round(inclusion[n], 9)), start=1):
        measures = {"inclusion_probability": Estimate(min(inclusion[name], 1))}
        labels = {"variable": name, "chosen": name in selector.selected_}
        yield from _build_rows(selector, "inclusion", rank, measures, labels)
    most_probable = selector.top_models_[0]
    if not selector.selected_:
        text = "No screened variable improves the BIC, so the model is the intercept."
        yield ModelNote("selection", "none_improves_bic", text)
    elif selector.best_model_ is most_probable:
        text = "The most probable model by BIC also agrees best with the lasso's order of entry."
        yield ModelNote("selection", "bic_and_lasso_agree", text)
    else:
        names = ", ".join(most_probable.terms) or "no predictor"
        text = (
            "The selected model agrees better with the lasso's order of entry than the most "
            f"probable model by BIC, which has {names}."
        )
        yield ModelNote("selection", "bic_and_lasso_disagree", text, {"by_bic": names})
    if len(inclusion) < len(ordered.terms):
        yield ModelNote(
            "subset_limit",
            "averaging_limit",
            "More variables passed screening than `max_averaged_variables`, so models were made "
            "of those that entered the lasso first.",
        )


def _describe_entry_order(selector: LassoAveragingSelector, design: DesignMatrix) -> Findings:
    from crcrisk.stats.lasso_entry import bootstrap_entry_penalties, rank_entry_penalties

    names, resamples = list(design.terms), selector.spec.lasso_resamples
    if resamples:
        progress.log_info("Resampling the lasso's order of entry.")
        penalties = bootstrap_entry_penalties(
            design.matrix[:, 1:], design.dataset.outcome, resamples=resamples, seed=selector.seed
        )
        # A term that never enters is ranked last.
        all_ranks = rank_entry_penalties(reduce_penalties(design, penalties))
        all_ranks = np.nan_to_num(all_ranks, nan=len(names))
    for step, name in enumerate(names, start=1):
        measures = {"entry_penalty": Estimate(selector.entry_penalties_[name])}
        if resamples:
            ranks = all_ranks[:, step - 1]
            measures["entry_rank"] = compute_percentile_limits(float(np.median(ranks)), ranks)
            measures["share_at_this_rank"] = estimate_proportion((ranks == step).sum(), resamples)
            if selector.selected_:
                early_count = int((ranks <= len(selector.selected_)).sum())
                measures["share_entering_early"] = estimate_proportion(early_count, resamples)
        labels = {
            "variable": name,
            "variables": " + ".join(names[:step]),
            "chosen": name in selector.selected_,
        }
        yield from _build_rows(selector, "lasso_entry", step, measures, labels)


def _describe_lasso_path(design: DesignMatrix) -> Findings:
    """Yield coefficients per SD of each column, the scale on which the lasso penalises them."""
    from crcrisk.stats.elastic_net import build_penalty_grid, prepare_problem

    matrix = design.matrix[:, 1:]
    with prepare_problem(matrix, design.dataset.outcome) as problem:
        max_penalty = problem.compute_max_penalty(1)
        penalties = build_penalty_grid(max_penalty, _PATH_PENALTY_COUNT, _PATH_MIN_PENALTY_RATIO)
        path = problem.solve_paths(1, penalties)[0]
    yield from describe_path(
        design,
        1,
        *(np.asarray(each[path.converged], float) for each in (penalties, path.coefficients)),
    )


def describe_path(
    design: DesignMatrix, alpha: float, penalties: Floats, slopes: Floats
) -> Findings:
    """Yield `slopes` (penalties by columns) per SD of each column."""
    shared = {"alpha": alpha, "metric": "coefficient", **design.dataset.counts}
    labels = [format_column_label(column) for column in design.columns]
    for penalty, per_sd in zip(penalties, slopes * design.matrix[:, 1:].std(axis=0), strict=True):
        for label, estimate in zip(labels, per_sd, strict=True):
            yield "paths", shared | {"penalty": penalty, "term": label, "estimate": estimate}


def _describe_top_models(selector: LassoAveragingSelector) -> Findings:
    training = selector.design_.dataset
    outcome, control_weight = training.outcome, training.control_weight
    for rank, model in enumerate(selector.top_models_, start=1):
        risks = _fit_terms(selector.design_, model.terms).predictor.predict(training.rows)
        r2 = compute_generalised_r2(model.log_likelihood, outcome.sum(), len(outcome))[1]
        measures = {
            "posterior": Estimate(model.posterior),
            "bic": Estimate(model.bic),
            "nagelkerke_r2": Estimate(r2),
            "auc": estimate_auc(outcome, risks).limits,
            "lasso_disagreements": Estimate(selector.count_disagreements(model)),
        }
        if not np.isnan(control_weight):
            weights = np.where(outcome == 1, 1, control_weight)
            measures["brier"] = Estimate(compute_brier_scores(outcome, risks, weights)[0])
        if control_weight == 1:
            test = compute_hosmer_lemeshow(outcome, risks, assign_risk_groups(risks))
            measures["hosmer_lemeshow_p"] = Estimate(test.compute_p_value(in_sample=True))
        labels = {"variables": " + ".join(model.terms), "chosen": model is selector.best_model_}
        yield from _build_rows(selector, "model_averaging", rank, measures, labels)


def _fit_terms(design: DesignMatrix, names: Sequence[str]) -> LogisticEstimator:
    return LogisticEstimator(_PLAIN_FIT, seed=0).fit(design.select_terms(names))


def _build_rows(
    selector: Selector, method: str, step: int, measures: Mapping[str, Estimate], labels: Row
) -> Findings:
    shared = {"method": method, "step": step, "split": "train", "subgroup": "all"}
    shared |= selector.design_.dataset.counts | labels
    for metric, estimate in measures.items():
        yield "selection", shared | {"metric": metric, **estimate._asdict()}
