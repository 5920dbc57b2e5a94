"""Plain-text and JSON formatting for terminals and notebooks."""

import dataclasses
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

_MIN_COLLAPSED_NAMES = 3
_MAX_RULE_WIDTH = 60


def format_table(headers: Sequence[str], rows: Iterable[Iterable[object]], align: str = "") -> str:
    """Format `rows` under `headers` as indented columns.

    `align` has `<` or `>` for each column. By default only the first is left-aligned.
    """
    lines = [[sanitize_text(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    alignments = align or "<".ljust(len(headers), ">")
    lines.insert(1, ["-" * min(width, _MAX_RULE_WIDTH) for width in widths])
    specs = [f"{side}{width}" for side, width in zip(alignments, widths, strict=True)]
    return "\n".join(
        f"  {'  '.join(map(format, line, specs, strict=True))}".rstrip() for line in lines
    )


def print_table(headers: Sequence[str], rows: Iterable[Iterable[object]], align: str = "") -> None:
    """Print `format_table(headers, rows, align)`."""
    print(format_table(headers, rows, align))


def sanitize_text(value: object) -> str:
    """Format `value` with control characters, which a terminal would execute, as spaces."""
    if value is None:
        return ""
    text = f"{value:,}" if type(value) is int else str(value)
    return "".join(character if character.isprintable() else " " for character in text)


def format_estimate(
    estimate: float | None, lower: float | None, upper: float | None, digits: int = 3
) -> str:
    """Format as `estimate (lower to upper)` with `digits` decimals, omitting what is None."""
    if estimate is None:
        return ""
    if lower is None or upper is None:
        return f"{estimate:.{digits}f}"
    return f"{estimate:.{digits}f} ({lower:.{digits}f} to {upper:.{digits}f})"


def collapse_names(names: Iterable[str]) -> list[str]:
    """Replace three or more `names` that differ only in digits with a pattern and a count."""
    groups = defaultdict(list)
    for name in names:
        groups[re.sub(r"\d+", "*", name)].append(name)
    return [
        label
        for pattern, group in groups.items()
        for label in (
            group if len(group) < _MIN_COLLAPSED_NAMES else [f"{pattern} ({len(group):,} files)"]
        )
    ]


def convert_to_json_value(value: object) -> object:
    """Convert `value` recursively to JSON's types. NaN and infinities become null."""
    match value:
        case None | bool() | int() | str():
            return value
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case dict():
            return {str(key): convert_to_json_value(item) for key, item in value.items()}
        case list() | tuple():
            return [convert_to_json_value(item) for item in value]
        case _ if dataclasses.is_dataclass(value):
            return convert_to_json_value(vars(value))
    return str(value)


def print_json(value: object) -> None:
    """Print `value`, which may contain dataclasses, as one JSON document."""
    print(json.dumps(convert_to_json_value(value), indent=2))
