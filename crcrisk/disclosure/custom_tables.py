"""The default rule for a user's aggregate table: only its labels and counts are disclosed."""

import re
from collections.abc import Callable, Collection, Hashable
from itertools import combinations

from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.disclosure.rows import REDACTED, Row, Rows, redact_cells
from crcrisk.errors import CrcriskError

_ID_COLUMN = re.compile(
    r"(.*_)?(person|patient|participant|subject|sample)_?id.*|eid|patid|iid|id[12]?"
)
_COUNT_COLUMN = re.compile(r"n|n_.+|(.+_)?(count|people|cases|controls|events)")
# Shorter ids cannot be distinguished from years, codes and group numbers.
_MIN_ID_LENGTH = 5


def classify_python_columns(
    rows: Rows, read_input_values: Callable[[str], set[object]]
) -> tuple[list[str], list[str]]:
    """Return the label and count columns of `rows`, which Python computed and so have no lineage.

    A count is an integer column that is named like one. A label has only values that
    `read_input_values` finds for its name in the node's input tables of people.
    """
    labels, counts = [], []
    for column in rows[0] if rows else ():
        values = {row[column] for row in rows if isinstance(row[column], Hashable)} - {None}
        types = set(map(type, values))
        if _COUNT_COLUMN.fullmatch(column.lower()) and types == {int}:
            counts.append(column)
        elif types and types <= {str, bool} and values <= read_input_values(column):
            labels.append(column)
    return labels, counts


def reject_person_ids(
    name: str,
    rows: Rows,
    labels: list[str],
    counts: list[str],
    contains_id: Callable[[Collection[str]], bool],
) -> None:
    """Raise if a column of the table `name` is named like a person id or contains one."""
    for column in rows[0] if rows else ():
        values = set() if column in counts else {str(row[column]) for row in rows}
        tokens = values | set(re.findall(r"\w+", " ".join(values) if column in labels else ""))
        candidates = [token for token in tokens if len(token) >= _MIN_ID_LENGTH]
        if _ID_COLUMN.fullmatch(column.lower()) or contains_id(candidates):
            raise CrcriskError(
                f"{name} is declared aggregate, but its column '{column}' identifies people. "
                "Remove that column, or remove `aggregate` from the `-- kind:` line of its SQL, "
                "and run again."
            )


def redact_custom_table(
    rows: Rows, labels: list[str], counts: list[str], policy: DisclosurePolicy
) -> Rows:
    """Return the `labels` and `counts` of `rows`. A mean or a date could describe one person."""
    rows = [{name: row[name] for name in row if name in labels or name in counts} for row in rows]
    sizes = [{name: abs(int(row[name])) for name in counts if row[name]} for row in rows]
    suppressed = [_find_small_cells(row_sizes, policy) for row_sizes in sizes]
    for name in counts:
        # Another table may have this column's total, so a redacted cell never stands alone.
        column = sorted((row[name], index) for index, row in enumerate(sizes) if name in row)
        for _, index in column:
            pool = [size for size, other in column if name in suppressed[other]]
            if len(pool) != 1 and not policy.is_small(sum(pool)):
                break
            suppressed[index].add(name)
    common_labels = {
        (name, row[name])
        for row, row_sizes in zip(rows, sizes, strict=True)
        for name in labels
        if not policy.is_small(max(row_sizes.values(), default=0))
    }
    disclosed = []
    for row, cells in zip(rows, suppressed, strict=True):
        # A label that few people share, such as a rare code or a postcode, may identify them.
        has_rare_label = any((name, row[name]) not in common_labels for name in labels)
        row = redact_cells(row | _convert_counts(row, counts), [*cells, *labels * has_rare_label])
        disclosed.append(policy.redact_counts(row, counts))
    # The position of a redacted label in sorted rows would bound its value.
    return sorted(disclosed, key=lambda row: any(row[name] == REDACTED for name in labels))


def _convert_counts(row: Row, counts: list[str]) -> Row:
    return {name: int(row[name]) for name in counts if row[name] is not None}


def _find_small_cells(sizes: dict[str, int], policy: DisclosurePolicy) -> set[str]:
    """Return all but the largest of `sizes` if one, or a difference of two, is small."""
    differences = [abs(first - second) for first, second in combinations(sizes.values(), 2)]
    if not policy.is_small(*sizes.values(), *differences):
        return set()
    limit = max(*sizes.values(), policy.smallest_count)
    return {name for name, size in sizes.items() if size < limit}
