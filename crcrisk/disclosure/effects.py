"""The rule for tables of odds ratios and hazard ratios.

An odds ratio and its standard error determine the four cells of its cross-table. Both are
therefore moved to the values that the rounded cells give. A coefficient that is adjusted for a
continuous predictor keeps its estimate, which the cells do not determine.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from crcrisk.disclosure.characteristics import find_sparse_numbers
from crcrisk.disclosure.cross_tables import (
    Level,
    compute_independence_p_value,
    compute_log_odds,
    estimate_table_auc,
    move_interval,
)
from crcrisk.disclosure.groups import Groups
from crcrisk.disclosure.policy import SIGNIFICANT_DIGITS, DisclosurePolicy, round_floats
from crcrisk.disclosure.rows import Row, Rows, filter_rows, group_rows, is_number, redact_cells
from crcrisk.stats.inference import compute_normal_p_value
from crcrisk.studies.modelling.terms import UNKNOWN

# These are dropped, since Table 1 minus them would give the cells of the test rows.
_CELL_COLUMNS = ("level_n", "level_events", "reference_n", "reference_events")
_LIMITS = ("estimate", "lower", "upper")
_SUFFIXES = ("", "_lower", "_upper")
_RATIOS = tuple(name + suffix for name in ("odds_ratio", "hazard_ratio") for suffix in _SUFFIXES)
_AUCS = ("auc", "auc_lower", "auc_upper")
_VALUE_COLUMNS = (*_LIMITS, *_RATIOS, *_AUCS, "se", "p_value", "variable_p_value")
_SIZE_COLUMNS = ("n", "events")
# Variables that are the sum of others. A sum minus one disclosed part is the other part.
_SUMS = {"parents_with_bowel_cancer": {"mother_bowel_cancer", "father_bowel_cancer"}}


def find_discrete_variables(terms: Rows) -> set[str]:
    """Return the flags and categories among `terms`, and their interactions."""
    variables = group_rows((row for row in terms if row["variable"]), "variable")
    discrete = {
        name
        for name, rows in variables.items()
        if all(row["level_n"] is not None for row in rows if row["estimate"] is not None)
    }
    return discrete | {name for name in variables if set(name.split(":")) <= discrete}


def is_discrete_model(terms: Rows) -> bool:
    """Return whether `terms` has a predictor and no continuous one."""
    variables = {row["variable"] for row in terms if row["variable"]}
    return bool(variables) and variables <= find_discrete_variables(terms)


def is_missing_indicator(row: Row) -> bool:
    """Return whether the term of `row` applies only where an input is missing."""
    return any(factor.endswith(f"={UNKNOWN}") for factor in row["term"].split(":"))


def _recover_tested_estimate(row: Row) -> float:
    """Return the estimate behind the p-value of `row`. A shrunk fit tests the unshrunk one."""
    if row.get("method") != "uniform_shrinkage" or not (row["p_value"] and is_number(row["se"])):
        return float(row["estimate"])
    z = NormalDist().inv_cdf(row["p_value"] / 2)
    return math.copysign(z * row["se"], row["lower"] + row["upper"])


def get_ratio_column(row: Row) -> str:
    """Return the name of the column that has the exponentiated estimate of `row`."""
    return "odds_ratio" if row.get("hazard_ratio") is None else "hazard_ratio"


@dataclass(frozen=True)
class Effects:
    """Redacts `screening` and `coefficients` among one study's exact `tables`."""

    tables: dict[str, Rows]
    groups: Groups
    policy: DisclosurePolicy

    def redact_screening(self) -> Rows:
        disclosed = []
        for rows in group_rows(self.tables["screening"], "model").values():
            sparse = self._find_sparse_variables(rows, [], is_adjusted=False)
            for variable, terms in group_rows(rows, "variable").items():
                tests = self._compute_rounded_variable_tests(terms)
                for row in terms:
                    row = self._adjust_term(row, moves_estimate=True) | tests
                    disclosed.append(self._redact_term(row, suppress=variable in sparse))
        return disclosed

    def redact_coefficients(self) -> Rows:
        """Adjustment moves an odds ratio too little to mask a small cell, so that is redacted."""
        disclosed = []
        for model, terms in group_rows(self.tables["coefficients"], "model").items():
            metrics = filter_rows(self.tables["metrics"], model=model, split="train")
            subgroups = set(group_rows(metrics, "subgroup")) or {"all"}
            suppress_size = all(map(self.groups.is_subgroup_suppressed, subgroups))
            predictors = [row for row in terms if row["variable"]]
            is_adjusted = len(group_rows(predictors, "variable")) > 1
            is_discrete = is_discrete_model(terms)
            # Beside a continuous predictor, a sparse missing-value indicator is redacted alone.
            indicators = [] if is_discrete else self._list_sparse_indicators(predictors)
            sparse = self._find_sparse_variables(predictors, indicators, is_adjusted=is_adjusted)
            # The terms of a discrete model sum to its events. With one variable they are a
            # subgroup's cross-table, which could be subtracted from that of the cohort.
            is_subgroup_table = not is_adjusted and "all" not in subgroups
            suppress_all = is_discrete and (suppress_size or is_subgroup_table)
            for row in terms:
                if row["variable"]:
                    suppress = row["variable"] in sparse or row in indicators
                    row = self._adjust_term(row, moves_estimate=is_discrete)
                else:
                    suppress = bool(sparse) or is_discrete
                row = self._redact_term(row, suppress=suppress or suppress_all)
                disclosed.append(redact_cells(row, _SIZE_COLUMNS * suppress_size))
        return disclosed

    def _adjust_term(self, row: Row, *, moves_estimate: bool) -> Row:
        if row["level_n"] is None or not is_number(row["estimate"]):
            return row
        levels = _get_level(row, "level"), _get_level(row, "reference")
        exact, exact_se = compute_log_odds(*levels)
        rounded, rounded_se = compute_log_odds(*(x.round_cells(self.policy) for x in levels))
        scale = rounded_se / exact_se
        shift = moves_estimate * (rounded - exact)
        tested_estimate = _recover_tested_estimate(row) + shift
        row = move_interval(row, row["estimate"] + shift, scale)
        with np.errstate(over="ignore"):
            ratios = np.exp(np.array([row[name] for name in _LIMITS], dtype=float))
        columns = [get_ratio_column(row) + suffix for suffix in _SUFFIXES]
        row |= dict(zip(columns, ratios.tolist(), strict=True))
        if not (is_number(row["se"]) and row["se"] > 0):
            return redact_cells(row, ["p_value"])
        se = scale * row["se"]
        p_value = row["p_value"] and compute_normal_p_value(tested_estimate / se)
        return row | {"se": se, "p_value": p_value}

    def _compute_rounded_variable_tests(self, terms: Rows) -> Row:
        """Return the AUC and likelihood-ratio test of a discrete variable's screening `terms`."""
        if any(row["level_n"] is None for row in terms):
            return {}
        exact = [_get_level(terms[0], "reference"), *(_get_level(row, "level") for row in terms)]
        levels = [level.round_cells(self.policy) for level in exact if any(level)]
        levels.sort(key=lambda level: level.cases / sum(level))
        p_value = compute_independence_p_value(levels) if len(levels) > 1 else math.nan
        aucs = dict(zip(_AUCS, estimate_table_auc(levels), strict=True))
        return aucs | {"variable_p_value": p_value}

    def _list_sparse_indicators(self, terms: Rows) -> Rows:
        return [
            row
            for row in terms
            if is_missing_indicator(row)
            and self.policy.masks_differences
            and self.policy.is_small_group(row["level_n"], row["level_events"])
        ]

    def _find_sparse_variables(self, terms: Rows, exempt: Rows, *, is_adjusted: bool) -> set[str]:
        sparse_numbers = find_sparse_numbers(self.tables["characteristics"], self.policy)
        sparse = {
            name
            for name, rows in group_rows(terms, "variable").items()
            if name in sparse_numbers or self._has_small_cell(rows, exempt, is_adjusted=is_adjusted)
        }
        return sparse | {total for total, parts in _SUMS.items() if sparse & parts}

    def _has_small_cell(self, terms: Rows, exempt: Rows, *, is_adjusted: bool) -> bool:
        levels = [row for row in terms if row["level_n"] is not None]
        for count in ("n",) if is_adjusted else _SIZE_COLUMNS:
            # The disclosed digits resolve a total this low, and so the people at no level.
            if levels and levels[0][count] < 10**SIGNIFICANT_DIGITS:
                at_levels = sum(row[f"level_{count}"] for row in levels)
                if self.policy.is_small(
                    levels[0][count] - levels[0][f"reference_{count}"] - at_levels
                ):
                    return True
        return any(
            self.policy.is_small_group(row[f"{prefix}_n"], row[f"{prefix}_events"])
            for row in levels
            for prefix in ("level", "reference")
            if prefix == "reference" or row not in exempt
        )

    def _redact_term(self, row: Row, *, suppress: bool) -> Row:
        is_small = self.groups.is_split_suppressed("train")
        is_small |= self.policy.is_small_group(row["n"], row["events"])
        suppressed = _VALUE_COLUMNS * (suppress or is_small) + _SIZE_COLUMNS * is_small
        row = {name: cell for name, cell in row.items() if name not in _CELL_COLUMNS}
        return round_floats(self.policy.redact_counts(redact_cells(row, suppressed), _SIZE_COLUMNS))


def _get_level(row: Row, prefix: str) -> Level:
    return Level(row[f"{prefix}_events"], row[f"{prefix}_n"] - row[f"{prefix}_events"])
