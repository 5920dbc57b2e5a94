"""The rule for tables of metrics, in which each row describes `n` people with `events` outcomes."""

import math
from collections import defaultdict
from collections.abc import Collection

from crcrisk.disclosure.cross_tables import Level, estimate_table_auc, move_interval
from crcrisk.disclosure.effects import find_discrete_variables
from crcrisk.disclosure.groups import Groups, GroupSize, get_group_size
from crcrisk.disclosure.policy import DisclosurePolicy, round_floats
from crcrisk.disclosure.rows import Row, Rows, filter_rows, group_rows, is_number, redact_cells
from crcrisk.stats.inference import Estimate, estimate_proportion

VALUE_COLUMNS = ("estimate", "lower", "upper", "statistic", "p_value")
SIZE_COLUMNS = ("n", "events")
PROCEDURES_SAVED = "procedures_saved_per_1000"
NET_BENEFIT_DIFFERENCE = "net_benefit_difference"

# Metrics that depend on the order of people's scores, and not on the number of events.
_RANK_METRICS = {
    *("auc", "adjusted_auc", "auc_optimism", "corrected_auc", "auc_without_score", "harrell_c"),
    *("auc_gain_from_score", "auc_difference", "adjusted_auc_difference", "mean", "sd"),
}
# Rates of the rule whose name ends the row's `analysis`.
_RULE_RATES = {"guideline_sensitivity", "guideline_specificity", PROCEDURES_SAVED}
_RATES = _RULE_RATES | {"outcome_share", "observed_risk"}
# Calibration metrics that do not determine the number of events.
_EVENT_FREE_METRICS = {"calibration_slope", "scaled_brier"}
# Metrics whose standard error determines the number of events.
_MEAN_CALIBRATION = {"observed_expected", "calibration_intercept"}
_FIT_METRICS = {
    *("brier", "brier_difference", "mean_risk", "hosmer_lemeshow_statistic", "hosmer_lemeshow_p"),
    *(
        "coefficient",
        "deviance",
        "prediction_instability",
        "shrinkage_factor",
        "corrected_calibration_slope",
        "cox_snell_r2",
        "nagelkerke_r2",
    ),
    *("akaike_weight", "share_selected", "entry_penalty", "entry_rank", "share_at_this_rank"),
    *("posterior", "share_entering_early", "lasso_disagreements", "inclusion_probability"),
}
# Metrics that are read by their differences, which significant digits would lose.
_ONE_DECIMAL_METRICS = {
    *("aic", "bic", "delta_aic", "parameters", "candidate_parameters"),
    *("minimum_sample_size", "minimum_events"),
}
_SUBGROUP_METRICS = _RANK_METRICS | _RATES | _EVENT_FREE_METRICS | _MEAN_CALIBRATION
# Any other metric is redacted, since it may be a ratio of counts.
DISCLOSED_METRICS = _SUBGROUP_METRICS | _FIT_METRICS | _ONE_DECIMAL_METRICS
# A rule's exact rate plus a setting. The table of thresholds has the rounded rate.
REDACTED_METRICS = {"sensitivity_target", "specificity_target"}


class Estimates:
    """Redacts `metrics`, `selection`, `paths` and `sensitivity` among one study's `tables`."""

    def __init__(self, tables: dict[str, Rows], groups: Groups, policy: DisclosurePolicy) -> None:
        self._tables, self._groups, self._policy = tables, groups, policy
        self._discrete = find_discrete_variables(tables["screening"] + tables["coefficients"])
        self._binary_tables = _find_binary_tables(tables)
        # Each metric of these models is a function of the cells of one cross-table.
        self.cross_table_models = {model for model, _ in self._binary_tables} | {
            model
            for model, terms in group_rows(tables["coefficients"], "model").items()
            if self._is_one_discrete({row["variable"] for row in terms} - {None})
        }

    def redact_metrics(self) -> Rows:
        disclosed = []
        # The label of a subgroup of a few people may itself identify them.
        for row in (row for row in self._tables["metrics"] if not self._policy.is_small(row["n"])):
            suppress = row["model"] in self.cross_table_models
            suppress &= row["metric"] not in _ONE_DECIMAL_METRICS
            if suppress and (auc := self._compute_rounded_auc(row)):
                row, suppress = row | auc._asdict(), False
            suppress_size = self._groups.is_near_duplicate(row)
            disclosed.append(self.redact_row(row, suppress=suppress, suppress_size=suppress_size))
        return disclosed

    def redact_selection(self) -> Rows:
        return [
            self.redact_row(
                row,
                # The penalty at which a flag enters the lasso is its score statistic.
                suppress=row["variable"] in self._discrete
                if row["metric"] == "entry_penalty"
                else self._is_cross_table(row),
            )
            for row in self._tables["selection"]
        ]

    def redact_paths(self, redacted_terms: set[str]) -> Rows:
        rows = self._tables["paths"]
        return [self.redact_row(row, suppress=row["term"] in redacted_terms) for row in rows]

    def redact_sensitivity(self) -> Rows:
        """Redact the size of a scenario whose people are nearly those of another."""
        redacted_sizes = self._select_scenario_sizes()
        disclosed = []
        for row in self._tables["sensitivity"]:
            columns = redacted_sizes[row["analysis"], row["split"]]
            if self._groups.is_near_duplicate(row):
                columns = columns or SIZE_COLUMNS
            is_event_free = row["metric"] in _RANK_METRICS | _RULE_RATES | _EVENT_FREE_METRICS
            suppress = self._is_cross_table(row) or (bool(columns) and not is_event_free)
            disclosed.append(redact_cells(self.redact_row(row, suppress=suppress), columns))
        return disclosed

    def redact_row(self, row: Row, *, suppress: bool = False, suppress_size: bool = False) -> Row:
        """Redact one metric. `suppress` redacts its values, and `suppress_size` its counts."""
        metric, subgroup = row["metric"], row.get("subgroup", "all")
        if self.is_small_sample(row):
            return round_floats(redact_cells(row, VALUE_COLUMNS + SIZE_COLUMNS))
        if metric in _RULE_RATES:
            suppress |= any(
                row.get("analysis", "").endswith(rule) and self._policy.is_small(*low, *high)
                for (rule, _), (low, high) in self._binary_tables.items()
            )
        if metric in _RATES:
            row = self.adjust_rate(row)
        # The events of a subgroup or a scenario are a cell of its cross-table with the outcome.
        if subgroup != "all" or not row.get("is_main", True):
            suppress |= metric not in _SUBGROUP_METRICS
            row = self._scale_limits(row) if metric in _MEAN_CALIBRATION else row
        if suppress_size or self._groups.is_subgroup_suppressed(subgroup):
            row, suppress = redact_cells(row, SIZE_COLUMNS), suppress or metric not in _RANK_METRICS
        row = self._policy.redact_counts(row, SIZE_COLUMNS)
        if suppress or metric not in DISCLOSED_METRICS:
            return round_floats(redact_cells(row, VALUE_COLUMNS))
        if metric in _ONE_DECIMAL_METRICS and is_number(row["estimate"]):
            return round_floats(row) | {"estimate": round(row["estimate"], 1)}
        return round_floats(row)

    def adjust_rate(self, row: Row) -> Row:
        """Return `row` with its rate and limits in steps of rounded counts, even if weighted."""
        metric, n, events, policy = row["metric"], row["n"], row["events"], self._policy
        is_unweighted = is_number(row["estimate"]) and math.isclose(row["estimate"] * n, events)
        if metric not in _RULE_RATES and is_unweighted:
            return row | estimate_proportion(*map(policy.round_count, (events, n)))._asdict()
        totals = {"guideline_sensitivity": events, "guideline_specificity": n - events}
        total, unit = totals.get(metric) or n, 1000 if metric == PROCEDURES_SAVED else 1
        names = (name for name in Estimate._fields if is_number(row[name]))
        return row | {x: unit * policy.round_proportion(row[x] / unit, total) for x in names}

    def is_small_sample(self, row: Row) -> bool:
        """Return whether `row` describes a small group or a suppressed split."""
        is_suppressed = self._groups.is_split_suppressed(row.get("split", "train"))
        return is_suppressed or self._policy.is_small_group(row["n"], row["events"])

    def _scale_limits(self, row: Row) -> Row:
        """Give a mean calibration the interval width that the rounded counts would give."""
        exact = Level(row["events"] or 0, (row["n"] or 0) - (row["events"] or 0))
        if not (is_number(row["estimate"]) and all(exact)):
            return row
        is_ratio = row["metric"] == "observed_expected"
        variance, rounded_variance = (
            1 / cases + (-1 / (cases + controls) if is_ratio else 1 / controls)
            for cases, controls in (exact, exact.round_cells(self._policy))
        )
        scale = math.sqrt(rounded_variance / variance)
        if not is_ratio:
            return move_interval(row, row["estimate"], scale)
        limits = (name for name in ("lower", "upper") if is_number(row[name]))
        return row | {x: row["estimate"] * (row[x] / row["estimate"]) ** scale for x in limits}

    def _compute_rounded_auc(self, row: Row) -> Estimate | None:
        levels = self._binary_tables.get((row["model"], row["split"]), ())
        cells = [cell for level in levels for cell in level]
        if row["metric"] != "auc" or sum(cells) != row["n"] or self._policy.is_small(*cells):
            return None
        return estimate_table_auc([x.round_cells(self._policy) for x in levels]) if cells else None

    def _select_scenario_sizes(self) -> dict[tuple[str, str], tuple[str, ...]]:
        """Return the size columns to redact, by analysis and split. The main one has priority."""
        redacted: dict[tuple[str, str], tuple[str, ...]] = {}
        disclosed_sizes: defaultdict[str, list[GroupSize]] = defaultdict(list)
        disclosed_totals: defaultdict[str, list[int]] = defaultdict(list)
        ordered = sorted(self._tables["sensitivity"], key=lambda row: not row["is_main"])
        for analysis, rows in group_rows(ordered, "analysis").items():
            sizes = {
                s: get_group_size(first) for s, (first, *_) in group_rows(rows, "split").items()
            }
            # Splits are stratified, so the events of one give those of the others.
            has_small_split = any(self._policy.is_small_group(*size) for size in sizes.values())
            for split, size in sizes.items():
                differences = (abs(size[0] - n) for n in disclosed_totals[split])
                columns: tuple[str, ...] = ()
                if has_small_split or self._policy.is_small(*differences):
                    columns = SIZE_COLUMNS
                elif any(
                    self._groups.has_small_difference(size, x) for x in disclosed_sizes[split]
                ):
                    columns = ("events",)
                redacted[analysis, split] = columns
                disclosed_totals[split] += [size[0]] * ("n" not in columns)
                disclosed_sizes[split] += [size] * (not columns)
        return redacted

    def _is_cross_table(self, row: Row) -> bool:
        return self._is_one_discrete((row["variables"] or "").split(" + "))

    def _is_one_discrete(self, variables: Collection[str]) -> bool:
        return len(variables) == 1 and set(variables) <= self._discrete


def _find_binary_tables(tables: dict[str, Rows]) -> dict[tuple[str, str], tuple[Level, Level]]:
    """Return the negatives and positives of each rule or two-valued risk, by model and split."""
    rows = filter_rows(tables["thresholds"], basis="rule", subgroup="all")
    for points in group_rows(filter_rows(tables["roc"], subgroup="all"), "model", "split").values():
        interior = [row for row in points if row["tp"] + row["fp"] and row["fn"] + row["tn"]]
        if len(group_rows(interior, "tp", "fp")) == 1:
            rows.append(interior[0])
    return {
        (row["model"], row["split"]): (Level(row["fn"], row["tn"]), Level(row["tp"], row["fp"]))
        for row in rows
    }
