"""Rules for counts that sum to a total: attrition, the load report and partitions of a cohort."""

from crcrisk.disclosure.cuts import Cuts
from crcrisk.disclosure.policy import DisclosurePolicy, RoundedFloat
from crcrisk.disclosure.rows import Rows, group_rows, redact_cells
from crcrisk.sources.schema import REJECTION_REASONS

_STEP_COLUMNS = ("design", "step", "reason", "excluded", "remaining", "applied")
_LOAD_TOTALS = ("rows_read", "rows_set_aside")
_LOAD_PARTS = ("rows_kept", *REJECTION_REASONS)


def redact_attrition(rows: Rows, policy: DisclosurePolicy) -> Rows:
    """Redact each small step of `rows` with an adjacent one, so that only their sum is known."""
    steps = [{name: row[name] for name in _STEP_COLUMNS if name in row} for row in rows]
    flows = group_rows(steps, "design").values()
    return [row for flow in flows for row in _redact_steps(flow, policy)]


def redact_load_report(rows: Rows, policy: DisclosurePolicy) -> Rows:
    """Round the counts of `rows`, and redact a total if one of its parts is small."""
    disclosed = []
    for row in rows:
        if row["kind"] != "codelist":
            flags = [name for name in row if name.startswith("kept_")]
            suppressed = [
                flag for flag in flags if policy.is_small(row["rows_kept"] - (row.get(flag) or 0))
            ]
            if policy.is_small(*map(row.get, _LOAD_PARTS)):
                suppressed += _LOAD_TOTALS
            counts = (*_LOAD_TOTALS, *_LOAD_PARTS, *flags)
            row = policy.redact_counts(redact_cells(row, suppressed), counts)
        disclosed.append(row)
    return disclosed


def redact_partitions(rows: Rows, policy: DisclosurePolicy, *, key: str, numerator: str) -> Rows:
    """Redact the rate `numerator / n` in `rows`. Those with equal `key` partition a cohort."""
    disclosed = []
    for partition in group_rows(rows, key).values():
        suppressed = select_suppressed_parts(partition, numerator, policy)
        for row in partition:
            labels = {name: cell for name, cell in row.items() if isinstance(cell, str)}
            n, count = policy.round_count(row["n"]), policy.round_count(row[numerator])
            values = {"n": n, numerator: count, "rate": RoundedFloat(count / n)}
            disclosed.append(labels | redact_cells(values, values if row in suppressed else ()))
    return disclosed


def select_suppressed_parts(parts: Rows, numerator: str, policy: DisclosurePolicy) -> Rows:
    """Return the small `parts` of a total, and the next smallest until their sum is not small."""
    suppressed = [row for row in parts if policy.is_small_group(row["n"], row[numerator])]
    for row in sorted(parts, key=lambda row: row[numerator]):
        pooled = (sum(part[name] for part in suppressed) for name in ("n", numerator))
        if row not in suppressed and (len(suppressed) == 1 or policy.is_small_group(*pooled)):
            suppressed.append(row)
    return suppressed


def _redact_steps(steps: Rows, policy: DisclosurePolicy) -> Rows:
    steps = sorted(steps, key=lambda row: row["step"])
    start, end = steps[0]["excluded"] + steps[0]["remaining"], steps[-1]["remaining"]
    # Other tables disclose `end`, so `start` is redacted if the two are close.
    is_start_disclosed = not policy.is_small(start, start - end)
    cuts = Cuts(policy, start if is_start_disclosed else end)
    cuts.add_cut(end)
    is_previous_disclosed, disclosed = is_start_disclosed, []
    for row in steps:
        is_disclosed = {"started": is_start_disclosed, "remaining": cuts.add_cut(row["remaining"])}
        is_bounded = is_previous_disclosed and is_disclosed["remaining"]
        is_disclosed["excluded"] = is_bounded or row["excluded"] == 0
        suppressed = (name for name, value in is_disclosed.items() if not value)
        row = redact_cells(row | {"started": start}, suppressed)
        disclosed.append(policy.redact_counts(row, is_disclosed))
        is_previous_disclosed = is_disclosed["remaining"]
    return disclosed
