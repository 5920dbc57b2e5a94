"""Rows that describe a fitted equation: coefficients, joint tests and partial effects."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np

from crcrisk.stats.inference import (
    Estimate,
    Floats,
    compute_chi_squared_p_value,
    compute_normal_p_value,
    compute_wald_limits,
)
from crcrisk.stats.logistic import estimate_profile_limits
from crcrisk.stats.newton import LogisticFit
from crcrisk.studies.modelling.design_matrix import DesignColumn, EncodedTerm, format_column_label
from crcrisk.studies.modelling.estimators import (
    LinearEstimator,
    LogisticEstimator,
)
from crcrisk.studies.modelling.penalised import PenalisedEstimator

type Row = dict[str, Any]

_MAX_WALD_UNCERTAINTY = 0.75
"""If a term's SE times its range exceeds this, as with an empty cell, Wald limits are invalid."""
_PARTIAL_EFFECT_POINTS = 21


def count_events(outcome: Floats) -> Row:
    return {"n": len(outcome), "events": int(outcome.sum())}


def list_coefficients(estimator: LinearEstimator, *, intercept: bool = True) -> Iterator[Row]:
    """Yield one row a design column, after the intercept's if `intercept` and the model has one."""
    design, dataset = estimator.design_, estimator.design_.dataset
    is_logistic = isinstance(estimator, LogisticEstimator)
    if intercept and is_logistic and not np.isnan(dataset.control_weight):
        effect = _estimate_effect(estimator, 0, -float(np.log(dataset.control_weight)))
        yield {"term": "intercept", **effect, **dataset.counts}
    for name, indices in design.locate_columns().items():
        term = design.terms[name]
        for column, values, index in zip(term.columns, term.block, indices, strict=True):
            labels = _describe_column(term, column, values, dataset.outcome)
            effect = _estimate_effect(estimator, index)
            yield labels | effect | _exponentiate_limits(effect, is_logistic) | dataset.counts


def _exponentiate_limits(effect: Row, is_logistic: bool) -> Row:
    name = "odds_ratio" if is_logistic else "hazard_ratio"
    keys = {"estimate": name, "lower": f"{name}_lower", "upper": f"{name}_upper"}
    with np.errstate(over="ignore"):
        return {new: np.exp(effect[old]) for old, new in keys.items() if old in effect}


def _estimate_effect(estimator: LinearEstimator, index: int, shift: float = 0) -> Row:
    """Return the coefficient of column `index` plus `shift`, with limits from the unshrunk fit."""
    coefficient = float(estimator.coefficients_[index])
    if isinstance(estimator, PenalisedEstimator):
        return {"estimate": coefficient + shift, "method": estimator.spec.estimator}
    if estimator.aliased_[index]:
        return (
            {"estimate": coefficient, "method": "calibration"}
            if coefficient
            else {"method": "aliased"}
        )
    estimate, se = estimator.estimates_[index], np.sqrt(estimator.covariance_[index, index])
    limits, p_value = compute_wald_limits(estimate, se), compute_normal_p_value(estimate / se)
    fit, matrix = estimator.fits_[0], estimator.design_.matrix
    method = "maximum_likelihood"
    if pooled := estimator.pooled_:
        pooled_index = int((~estimator.aliased_)[:index].sum())
        limits, p_value = pooled.estimate_limits(pooled_index), pooled.compute_p_value(pooled_index)
        method = "multiple_imputation"
    elif isinstance(fit, LogisticFit) and fit.firth:
        method = "firth"
        if se * np.ptp(matrix[:, index]) > _MAX_WALD_UNCERTAINTY:
            outcome = estimator.design_.dataset.outcome
            limits, p_value = estimate_profile_limits(matrix, outcome, fit, index)
    if estimator.shrinkage_factor_ < 1 and not pooled:
        method = "uniform_shrinkage"
    # Shrinking the limits would lose their coverage, so they only extend to the coefficient.
    bounds = coefficient, min(limits.lower, coefficient), max(limits.upper, coefficient)
    shifted = Estimate(*(value + shift for value in bounds))._asdict()
    return shifted | {"se": se, "p_value": np.nan if shift else p_value, "method": method}


def _describe_column(
    term: EncodedTerm, column: DesignColumn, values: Floats, outcome: Floats
) -> Row:
    """Return the column's labels and, if it is discrete, the counts of the groups it compares."""
    factor = column[0]
    source, raw_values = term.data.sources[factor.input], term.data.values[factor.input]
    missing = np.isnan(raw_values)
    observed = raw_values[~missing]
    unit = "per SD" if factor.scale != 1 else "per unit"
    groups = {}
    if source.kind != "number":
        unit = f"against {source.levels[0] if source.levels else 'false'}"
    elif factor.knots or factor.power != 1:
        unit = "per unit of the term"
    if len(column) > 1:
        unit = "interaction"
        if len(np.unique(values)) == 2:
            groups = {"level": values != 0, "reference": values == 0}
    elif factor.is_missing and source.kind == "number":
        unit, groups = "against the mean", {"level": missing, "reference": ~missing}
    elif source.kind != "number" or np.isin(observed, (observed.min(), observed.max())).all():
        groups = {"level": values == values.max(), "reference": raw_values == observed.min()}
    variable = ":".join(dict.fromkeys(factor.input for factor in column))
    row = {"term": format_column_label(column), "variable": variable, "unit": unit}
    for prefix, mask in groups.items():
        row |= {f"{prefix}_{key}": count for key, count in count_events(outcome[mask]).items()}
    return row


def list_joint_tests(estimator: LinearEstimator) -> Iterator[Row]:
    """Yield tests of each variable's columns, of its nonlinear columns and of each interaction.

    They use the unshrunk fit: likelihood-ratio tests for a single logistic fit, otherwise Wald's.
    """
    design = estimator.design_
    columns = design.columns
    hypotheses: dict[tuple[str, str], list[bool]] = {}
    for source in design.inputs:
        factors = [[f for f in c if f.input == source.name and not f.is_missing] for c in columns]
        hypotheses[source.name, "overall"] = [bool(matches) for matches in factors]
        if sum(len(c) == 1 and bool(m) for c, m in zip(columns, factors, strict=True)) > 1:
            nonlinear = [any(not factor.is_linear for factor in matches) for matches in factors]
            hypotheses[source.name, "nonlinear"] = nonlinear
    for name, indices in design.locate_columns().items():
        if len(design.terms[name].inputs) > 1:
            variable = ":".join(source.name for source in design.terms[name].inputs)
            hypotheses[variable, "interaction"] = [
                index in indices and len(column) > 1 for index, column in enumerate(columns, 1)
            ]
    # A missing-value slope reads every other variable, so it would hide their removal.
    is_slope = np.array([False, *(len(c) > 1 and c[0].is_missing for c in columns)])
    included = ~is_slope & ~estimator.aliased_
    max_log_likelihood = estimator.compute_max_log_likelihood(included if is_slope.any() else None)
    is_wald = bool(estimator.pooled_) or not isinstance(estimator, LogisticEstimator)
    for (variable, test), flags in hypotheses.items():
        tested = np.array([False, *flags]) & included
        if not (df := int(tested.sum())):
            continue
        if is_wald:
            estimates, covariance = (
                estimator.estimates_,
                estimator.covariance_[np.ix_(tested, tested)],
            )
            statistic = float(estimates[tested] @ np.linalg.solve(covariance, estimates[tested]))
        else:
            reduced = estimator.compute_max_log_likelihood(~tested & included)
            statistic = max(2 * (max_log_likelihood - reduced), 0)
        yield {
            "variable": variable,
            "test": test,
            "method": "wald" if is_wald else "likelihood_ratio",
            "statistic": statistic,
            "df": df,
            "p_value": compute_chi_squared_p_value(statistic, df),
            **design.dataset.counts,
        }


def list_partial_effects(estimator: LinearEstimator) -> Iterator[Row]:
    """Yield the linear predictor along each transformed or interacting number.

    The grid spans the input's `usual_range`, and the effect is 0 at the point nearest its median.
    Other inputs are at their means or reference levels.
    """
    design = estimator.design_
    has_limits = not isinstance(estimator, PenalisedEstimator)
    curved = {
        factor.input
        for column in design.columns
        for factor in column
        if not column[0].is_missing and (len(column) > 1 or factor.knots or factor.power != 1)
    }
    for source in (source for source in design.inputs if source.name in curved):
        data = copy(next(iter(design.terms.values())).data)
        observed = data.values[source.name][~np.isnan(data.values[source.name])]
        if source.usual_range is None or len(np.unique(observed)) <= 2:
            continue
        grid = np.linspace(*source.usual_range, _PARTIAL_EFFECT_POINTS).round(10)
        data.values = {
            other.name: np.full(len(grid), other.if_missing if other.kind == "number" else 0.0)
            for other in design.inputs
        } | {source.name: grid}
        data.row_count = len(grid)
        blocks = [term.block for term in design.replace_values(data).terms.values()]
        matrix = np.vstack([np.ones(len(grid)), *blocks]).T
        is_defined = ~np.isnan(matrix).any(axis=1)
        matrix, grid = matrix[is_defined], grid[is_defined]
        reference = int(np.abs(grid - np.median(observed)).argmin())
        for value, contrast in zip(grid, matrix - matrix[reference], strict=True):
            effect = float(contrast @ estimator.coefficients_)
            row = {"variable": source.name, "value": value, "reference": grid[reference]}
            if has_limits:
                se = np.sqrt(max(contrast @ np.nan_to_num(estimator.covariance_) @ contrast, 0))
                limits = compute_wald_limits(contrast @ estimator.estimates_, se)
                row |= {"lower": min(limits.lower, effect), "upper": max(limits.upper, effect)}
            yield row | {"estimate": effect, **design.dataset.counts}
