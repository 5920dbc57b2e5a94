"""Format numbers, intervals and lists as text."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from crcrisk.disclosure.policy import RoundedFloat, count_significant_decimals
from crcrisk.disclosure.rows import REDACTED, Row, is_number
from crcrisk.report.blocks import Limits

REDACTED_TEXT = "redacted"
ABSENT = "\N{EN DASH}"
INDENT = "\N{EM SPACE}"
type Formatter = Callable[[Any], str]


def format_number(cell: Any, decimals: int = 0, factor: float = 1, unit: str = "") -> str:
    """Format `cell` times `factor`, rounded once and with no digit that the policy removed."""
    if not is_number(cell):
        return REDACTED_TEXT if cell == REDACTED else ABSENT
    value = cell * factor
    if isinstance(cell, RoundedFloat):
        value, decimals = cell.round_scaled(factor, decimals)
    return f"{value:z,.{decimals}f}".replace("-", "\N{MINUS SIGN}") + unit


format_count = format_number
format_one_decimal = partial(format_number, decimals=1)
format_two_decimals = partial(format_number, decimals=2)
format_three_decimals = partial(format_number, decimals=3)
format_percent = partial(format_number, decimals=1, factor=100, unit="%")
format_points = partial(format_number, decimals=1, factor=100)
format_per_1000 = partial(format_number, decimals=1, factor=1000)


def format_significant(cell: Any) -> str:
    """Format `cell` to three significant digits, without an exponent."""
    decimals = count_significant_decimals(cell) if is_number(cell) and cell else 0
    return format_number(cell, max(decimals, 0))


def format_risk(cell: Any) -> str:
    return format_number(cell, 2 if is_number(cell) and abs(cell) < 0.1 else 1, 100, "%")


def format_ratio(cell: Any) -> str:
    return ">999" if is_number(cell) and cell > 999 else format_two_decimals(cell)


def format_p_value(cell: Any) -> str:
    if is_number(cell) and cell < 0.001:
        return "<0.001"
    return format_number(cell, 3 if is_number(cell) and cell < 0.1 else 2)


def format_test(cell: Any) -> str:
    """Format the p-value `cell` as `p = 0.03`, or as empty text if there is none."""
    text = format_p_value(cell)
    return f"p {text.replace('<', '< ') if '<' in text else '= ' + text}" * is_number(cell)


def format_saving(cell: Any) -> str:
    """Format a number of procedures saved as `134 fewer`, or as `134 more` if it is negative."""
    text = format_count(cell)
    if not is_number(cell) or text == "0":
        return text
    return f"{text} fewer" if cell > 0 else f"{text[1:]} more"


def get_limits(row: Row | None, name: str = "estimate") -> Limits | None:
    """Return the confidence limits of the column `name`, if `row` discloses both."""
    prefix = "" if name == "estimate" else f"{name}_"
    if row and all(is_number(row.get(prefix + end)) for end in ("lower", "upper")):
        return row[f"{prefix}lower"], row[f"{prefix}upper"]
    return None


def format_interval(
    row: Row | None, formatter: Formatter = format_three_decimals, name: str = "estimate"
) -> str:
    """Format the column `name` of `row` with its limits, as in `0.76 (0.71 to 0.81)`."""
    estimate, limits = formatter(row and row.get(name)), get_limits(row, name)
    if not limits:
        return estimate
    lower, upper = (formatter(limit).removesuffix("%") for limit in limits)
    separator = ABSENT if limits[0] >= 0 and formatter is not format_saving else " to "
    return f"{estimate} ({lower}{separator}{upper})"


def format_tested_interval(row: Row | None, formatter: Formatter, name: str = "estimate") -> str:
    """Like `format_interval`, with the p-value of `row` on a second line."""
    return f"{format_interval(row, formatter, name)}\n{format_test(row and row['p_value'])}".strip()


def format_size(row: Row | None) -> str:
    """Format the size of `row` as `events / n`."""
    if row is None:
        return ABSENT
    events, n = format_count(row["events"]), format_count(row["n"])
    return n if row["n"] == REDACTED else f"{events} / {n}"


def join_words(items: Iterable[str], conjunction: str = "and") -> str:
    """Join `items` as in `a, b and c`."""
    *others, last = list(items) or [""]
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_identifier(name: str) -> str:
    """Turn the snake-case `name` into words."""
    return name.replace("_", " ")
