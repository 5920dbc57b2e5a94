"""Number parsing, with either decimal mark, thousands separators and units."""

import math
import re
from collections.abc import Iterable, Mapping

from crcrisk.tables.text import CellError

NUMBER = re.compile(r"([+-]?)([\d.,' ]*\d[.,]?)(e[+-]?\d+)?")
POINT_AS_SEPARATOR = re.compile(r"\d\.\d{3}[.,]\d")
"""Proves that a point separates thousands, as in `1.234,5` or `1.234.567`."""
_NUMBER_AND_UNIT = re.compile(rf"{NUMBER.pattern} ?(.*)")
_DIGITS_BY_DECIMAL_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{3})+)(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?"),
}


def _list_interpretations(digits: str) -> dict[str, str]:
    """Map each decimal mark under which `digits` is valid to the equivalent Python literal."""
    return {
        mark: re.sub(f"[^\\d{mark}]", "", digits).replace(",", ".")
        for mark, pattern in _DIGITS_BY_DECIMAL_MARK.items()
        if pattern.fullmatch(digits)
    }


def infer_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the marks proven by normalized `cells` such as `0,5`. Prose proves nothing."""
    marks: set[str] = set()
    for match in filter(None, map(_NUMBER_AND_UNIT.fullmatch, cells)):
        is_prose = not match[2][-1].isdigit() or " " in match[4]
        if not is_prose and len(interpretations := _list_interpretations(match[2])) == 1:
            marks.update(interpretations)
    return marks


def parse_number(cell: str, marks: set[str], units: Mapping[str, float]) -> float:
    """Parse a normalized `cell`, given its column's decimal `marks` and the factors of `units`."""
    match = _NUMBER_AND_UNIT.fullmatch(cell)
    interpretations = _list_interpretations(match[2]) if match else {}
    if not match or not interpretations or (match[4] and match[4] not in units):
        unit = f", with no unit or with {' or '.join(units)}" if units else ""
        raise CellError(f"is not a number. Write one number{unit}, or leave the cell empty")
    if len(set(interpretations.values())) > 1:
        if len(marks) > 1 or (not marks and "," in match[2]):
            raise CellError(
                "has a mark that could separate either thousands or decimals. Write all of the "
                "table's numbers with a decimal point and no thousands separator"
            )
        interpretations = {mark: interpretations[mark] for mark in marks or "."}
    number = float(match[1] + next(iter(interpretations.values())) + (match[3] or ""))
    if not math.isfinite(number):
        raise CellError("is infinite. Write a finite number, or leave the cell empty")
    # Rounding to 15 significant digits makes 1.1 cm exactly 11 mm.
    return float(f"{number * units[match[4]]:.15g}") if match[4] else number


def parse_measurement(cell: str, marks: set[str]) -> tuple[float | None, str | None]:
    """Return the value and unit of a normalized `cell` such as `<10 ug/g`; None for free text.

    A strict bound becomes the adjacent float: `<10` is the largest float below 10.
    """
    match = _NUMBER_AND_UNIT.fullmatch(cell.lstrip("<>=\u2264\u2265 "))
    if not (match and _list_interpretations(match[2]) and re.match(r"$|[^\W\d]|%", match[4])):
        return None, None
    number = parse_number(match[0], marks, {match[4]: 1})
    direction = {"<": -math.inf, ">": math.inf}.get(cell[0], number)
    return number if "=" in cell else math.nextafter(number, direction), match[4] or None
