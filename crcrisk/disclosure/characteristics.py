"""The rule for Table 1, whose rows and columns sum to disclosed totals."""

import math

from crcrisk.disclosure.groups import Groups
from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.disclosure.rows import Row, Rows, filter_rows, group_rows, redact_cells

_QUARTILES = ("median", "lower_quartile", "upper_quartile")
_MOMENTS = ("mean", "sd")
_OUTCOME_GROUPS = ("outcome=1", "outcome=0")
_STEPS_PER_SD = 50


def redact_characteristics(
    rows: Rows, modelled: set[str], groups: Groups, policy: DisclosurePolicy
) -> Rows:
    """Redact `rows` in families of columns that sum to a total, such as cases and non-cases.

    The `modelled` variables have odds ratios, which give their training cells after rounding.
    """
    disclosed = []
    ordered = sorted(rows, key=lambda row: row["position"])
    for name, cells in group_rows(ordered, "variable").items():
        subtypes = [row for row in cells if row["subgroup"] not in ("all", *_OUTCOME_GROUPS)]
        cells = [row for row in cells if row not in subtypes]
        overall, by_split, by_outcome, by_both = (
            [row for row in cells if (row["subgroup"] != "all", row["split"] != "all") == family]
            for family in ((False, False), (False, True), (True, False), (True, True))
        )
        largest = max(overall or cells, key=lambda row: row["count"])["level"]
        is_subtractable = name in modelled and not policy.masks_differences
        training = filter_rows(cells, split="train") if is_subtractable else []
        rare = _select_levels(_add_remainders(overall, training), set(), largest, policy)
        in_outcomes = _select_levels(_add_remainders(by_outcome, training), rare, largest, policy)
        # With two partitions there are many ways to derive a cell, so all or none are disclosed.
        has_small_cell = any(policy.is_small(row["count"]) for row in cells)
        in_both = set(group_rows(cells, "level")) if has_small_cell else set()
        families = [
            (overall, rare),
            (by_split, _select_levels(by_split, rare, largest, policy)),
            (by_outcome, in_outcomes),
            (by_both, in_both),
        ]
        for split, family in group_rows(subtypes, "split").items():
            inherited = in_outcomes if split == "all" else in_both
            families.append((family, _select_levels(family, inherited, largest, policy)))
        for family, levels in families:
            has_outcome = any(row["subgroup"] != "all" for row in family)
            is_suppressed = has_outcome and groups.is_split_suppressed("all")
            if is_suppressed or any(policy.is_small(row["n"]) for row in family):
                columns = ("n", "count", *_MOMENTS, *_QUARTILES)
                disclosed += [
                    redact_cells(r, columns) | {"count_with_redacted": None} for r in family
                ]
            else:
                disclosed += _redact_family(family, levels, largest, policy)
    return disclosed


def find_sparse_numbers(rows: Rows, policy: DisclosurePolicy) -> set[str]:
    """Return the numeric variables on which few cases or controls differ from the mode."""
    numbers = filter_rows(rows, level="value")
    training = filter_rows(numbers, split="train") or numbers
    return {row["variable"] for row in training if policy.is_small(_count_off_mode(row, policy))}


def _add_remainders(totals: Rows, training: Rows) -> Rows:
    """Return `totals` and the cells that remain when those of `training` are subtracted."""
    return totals + [
        row | {"split": "remainder", "count": row["count"] - part["count"]}
        for row in totals
        for part in filter_rows(training, subgroup=row["subgroup"], level=row["level"])
    ]


def _select_levels(
    family: Rows, inherited: set[str], largest: str, policy: DisclosurePolicy
) -> set[str]:
    """Return the levels to redact: `inherited`, those with a small cell, and then `largest`."""
    levels = inherited | {row["level"] for row in family if policy.is_small(row["count"])}
    if not levels:
        return levels
    levels.add(largest)
    columns = group_rows(family, "split", "subgroup").values()
    if len(levels) == 1 or policy.is_small(*(_sum_levels(column, levels) for column in columns)):
        return levels | set(group_rows(family, "level"))
    return levels


def _sum_levels(column: Rows, levels: set[str]) -> int:
    return sum(row["count"] for row in column if row["level"] in levels)


def _redact_family(family: Rows, levels: set[str], largest: str, policy: DisclosurePolicy) -> Rows:
    is_sparse = any(
        policy.is_small(row["count"], _count_off_mode(row, policy))
        for row in family
        if row["mean"] is not None or row["level"] == "value"
    )
    disclosed = []
    for column in group_rows(family, "split", "subgroup").values():
        for row in column:
            is_redacted = row["level"] in levels
            has_sum = is_redacted and row["level"] == largest and len(levels) < len(column)
            pooled = {"count_with_redacted": _sum_levels(column, levels) if has_sum else None}
            suppressed = ("count",) * is_redacted + _MOMENTS * is_sparse
            suppressed += _QUARTILES * policy.is_small(row["count"] / 4)
            row = redact_cells(_round_summary(row, policy) | pooled, suppressed)
            disclosed.append(policy.redact_counts(row, ("n", "count", *pooled)))
    return disclosed


def _round_summary(row: Row, policy: DisclosurePolicy) -> Row:
    """Round to a fraction of the SD, or to the standard error's first digit if that is coarser.

    A quartile is one person's value, and a mean of integers determines its denominator.
    """
    if not row["sd"]:
        return row
    unit = max(row["sd"] / _STEPS_PER_SD, row["sd"] / math.sqrt(row["count"]))
    decimals = -math.floor(math.log10(unit))
    row = row | _compute_rounded_moments(row, policy)
    return row | {name: round(row[name], decimals) + 0 for name in _MOMENTS + _QUARTILES}


def _compute_rounded_moments(row: Row, policy: DisclosurePolicy) -> Row:
    """Return the mean and SD from rounded counts if the variable of `row` has just two values."""
    mode, n = row["lower_quartile"], row["count"]
    count = _solve_off_mode_count(row, mode)
    if count < 1 - 1e-6 or abs(count - round(count)) > 1e-6:
        return {}
    step = (row["mean"] - mode) * n / count
    cells = [policy.round_count(round(cell)) for cell in (count, n - count)]
    proportion = cells[0] / sum(cells)
    variance = proportion * (1 - proportion) * sum(cells) / (sum(cells) - 1)
    return {"mean": mode + step * proportion, "sd": abs(step) * math.sqrt(variance)}


def _count_off_mode(row: Row, policy: DisclosurePolicy) -> int | None:
    """Estimate the people who differ from the mode, as a reader could from the mean and SD."""
    quartiles = row["lower_quartile"], row["upper_quartile"]
    if not row["sd"] or (row["median"] not in quartiles and not policy.is_small(row["count"] / 2)):
        return None
    return max(round(min(_solve_off_mode_count(row, mode) for mode in quartiles)), 1)


def _solve_off_mode_count(row: Row, mode: float) -> float:
    n, gap = row["count"], row["mean"] - mode
    return float((n * gap) ** 2 / ((n - 1) * row["sd"] ** 2 + n * gap**2))
