"""Result tables and notes that describe how a model was fitted."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from crcrisk.stats.cox import CoxFit
from crcrisk.stats.inference import Flags
from crcrisk.studies.modelling import selection_report, selectors
from crcrisk.studies.modelling.coefficients import (
    Row,
    list_coefficients,
    list_joint_tests,
    list_partial_effects,
)
from crcrisk.studies.modelling.dataset import Dataset
from crcrisk.studies.modelling.estimators import (
    LinearEstimator,
    LogisticEstimator,
)
from crcrisk.studies.modelling.penalised import PenalisedEstimator
from crcrisk.studies.modelling.pipeline import FittedModel
from crcrisk.studies.modelling.selection_report import Findings, ModelNote


@dataclass(frozen=True)
class ModelDiagnostics:
    tables: dict[str, pd.DataFrame]
    """Non-empty result tables by short name, without the columns `study` and `model`."""
    notes: list[ModelNote]


def describe_model(
    fitted: FittedModel,
    test: Dataset | None = None,
    test_subgroups: Mapping[str, Flags] | None = None,
    *,
    detailed: bool = False,
) -> ModelDiagnostics:
    """Describe the encoder, selectors and estimator of `fitted`.

    Forward selection reports each step's AUC in `test` and its `test_subgroups`. `detailed` adds
    joint tests, partial effects and missing fractions.
    """
    findings = [
        *_describe_encoding(fitted),
        *_describe_selection(fitted, test, test_subgroups or {}),
        *_describe_fit(fitted),
    ]
    if detailed:
        findings += _describe_details(fitted)
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    for finding in findings:
        if isinstance(finding, tuple):
            rows[finding[0]].append(finding[1])
    return ModelDiagnostics(
        {table: pd.DataFrame(table_rows) for table, table_rows in rows.items()},
        [finding for finding in findings if isinstance(finding, ModelNote)],
    )


def describe_coefficients(fitted: FittedModel) -> pd.DataFrame:
    """Return the rows of `results.coefficients`, of which a classifier has none."""
    estimator = fitted.estimator
    return pd.DataFrame(
        list_coefficients(estimator) if isinstance(estimator, LinearEstimator) else []
    )


def _describe_encoding(fitted: FittedModel) -> Findings:
    if unusable := fitted.encoder.unusable_terms_:
        names = ", ".join(unusable)
        text = f"Left out as missing or unvarying in training rows: {names}."
        yield ModelNote("no_variation", "no_variation", text, {"terms": names})
    design = fitted.design
    if names := ", ".join(
        source.name
        for source in design.inputs
        if source.other_levels_as_missing and source.name not in fitted.spec.open_categories
    ):
        text = f"Levels with too few people are treated as missing in: {names}."
        yield ModelNote("encoding", "rare_levels", text, {"columns": names})
    splines = [term for term in fitted.spec.terms if term.transforms[0].function == "rcs"]
    if names := ", ".join(
        term.name
        for term in splines
        if term.name in design.terms
        and not any(column[0].knots for column in design.terms[term.name].columns)
    ):
        text = f"Linear, because tied values leave fewer than 3 distinct knots: {names}."
        yield ModelNote("encoding", "linear_spline", text, {"terms": names})


def _describe_selection(
    fitted: FittedModel, test: Dataset | None, test_subgroups: Mapping[str, Flags]
) -> Findings:
    unusable = fitted.encoder.unusable_terms_
    if fitted.spec.predictors:
        text = "The predictors were named in the settings, not selected."
        yield ModelNote("selection", "named_predictors", text)
    for selector in fitted.selectors:
        match selector:
            case selectors.UnivariableSelector():
                yield from selection_report.describe_screening(selector, unusable)
            case _ if not selector.design_.terms:
                pass
            case selectors.BestSubsetSelector():
                yield from selection_report.describe_subsets(selector)
            case selectors.LassoAveragingSelector():
                yield from selection_report.describe_lasso_averaging(selector)
            case selectors.ForwardAucSelector():
                yield from selection_report.describe_forward_steps(
                    selector, fitted.terms, test, test_subgroups
                )


def _describe_fit(fitted: FittedModel) -> Findings:
    estimator = fitted.estimator
    if parameters := getattr(estimator, "best_parameters_", None):
        values = ", ".join(f"{name} = {value}" for name, value in parameters.items())
        text = f"Cross-validation within the training rows selected {values}."
        yield ModelNote("tuning", "tuned_parameters", text, {"values": values})
    if not isinstance(estimator, LinearEstimator):
        return
    yield from (("coefficients", row) for row in list_coefficients(estimator))
    if isinstance(estimator, PenalisedEstimator):
        yield from _describe_penalty(estimator)
    elif (
        isinstance(estimator, LogisticEstimator)
        and estimator.is_firth
        and fitted.spec.estimator != "firth"
    ):
        yield ModelNote(
            "firth",
            "separation",
            "The predictors separate some cases from controls, so the model is Firth's penalised "
            "fit, with profile limits for the terms that few people inform.",
        )
    elif any(isinstance(fit, CoxFit) and fit.separated for fit in estimator.fits_):
        text = "A term has no finite hazard ratio, so the fit uses a weak normal prior."
        yield ModelNote("firth", "monotone_likelihood", text)
    if estimator.shrinkage_factor_ == 0:
        text = "The predictors explain no more than chance would, so every slope is shrunk to 0."
        yield ModelNote("shrinkage", "complete_shrinkage", text)


def _describe_penalty(estimator: PenalisedEstimator) -> Findings:
    design = estimator.design_
    for curve in estimator.curves_:
        converged = np.isfinite(curve.deviances)
        penalties = curve.penalties[converged]
        for penalty, deviance in zip(penalties, curve.deviances[converged], strict=True):
            is_chosen = (curve.alpha, penalty) == estimator.tuning_
            labels = {"alpha": curve.alpha, "penalty": penalty, "metric": "deviance", "term": "all"}
            yield (
                "paths",
                labels | {"estimate": deviance, "chosen": is_chosen} | design.dataset.counts,
            )
        if estimator.tuning_ and curve.alpha == estimator.tuning_[0]:
            slopes = curve.coefficients[converged, 1:]
            yield from selection_report.describe_path(design, curve.alpha, penalties, slopes)


def _describe_details(fitted: FittedModel) -> Findings:
    estimator, training = fitted.estimator, fitted.training
    indicators = {column[0].input for column in fitted.design.columns if column[0].is_missing}
    for name in fitted.spec.columns:
        missing = training.rows[name].isna().to_numpy()
        method = "indicator" if name in indicators else "mean"
        if fitted.spec.missing == "multiple_imputation":
            method = "multiple_imputation"
        row = {
            "variable": name,
            "method": method if name in fitted.columns else "unused",
            "missing_fraction": float(missing.mean()),
            "missing_n": int(missing.sum()),
            "missing_events": int(training.outcome[missing].sum()),
        }
        yield "missing_values", row | training.counts
    if not isinstance(estimator, LinearEstimator):
        return
    yield from (("partial_effects", row) for row in list_partial_effects(estimator))
    if isinstance(estimator, PenalisedEstimator):
        return
    yield from (("term_tests", row) for row in list_joint_tests(estimator))
    yield from (("term_tests", row) for row in estimator.list_assumption_tests())
    labels = {"split": "train", "subgroup": "all", "metric": "shrinkage_factor"}
    yield "metrics", labels | {"estimate": estimator.shrinkage_factor_} | training.counts
