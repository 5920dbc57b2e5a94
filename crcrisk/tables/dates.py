"""Date parsing. The order of day and month is configured or proven by the data, never guessed."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Literal

from crcrisk.tables.text import CellError

# A plain alias, because Typer does not resolve `type` statements.
DateOrder = Literal["day-first", "month-first"]

_TIME = r"(?:[t ,:]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|[+-][\d:]{2,5})?)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
AMBIGUOUS_DATE = re.compile(rf"(\d{{1,2}})[-/. ] ?(\d{{1,2}})[-/. ] ?{_YEAR}{_TIME}")
_UNAMBIGUOUS_DATES = [
    re.compile(pattern + _TIME)
    for pattern in (
        r"(?P<year>\d{4})[-/. ](?P<month>\d{1,2}|[a-z]{3,})[-/. ](?P<day>\d{1,2})",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_WEEKDAY}{_DAY}[-/. ]*(?P<month>[a-z]{{3,}})[-/., ]*{_YEAR}",
        rf"{_WEEKDAY}(?P<month>[a-z]{{3,}})[-/. ]*{_DAY}[-/., ]+{_YEAR}",
    )
]
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_SPREADSHEET_EPOCH = date(1899, 12, 30)
# Serial numbers from 1982 on. Smaller ones are also past dates in SAS and Stata (epoch 1960).
_SPREADSHEET_SERIAL = re.compile(r"([34]\d{4})(?:[.,]\d+)?")
_REMEDY = "Write it as year-month-day, such as 2019-03-27"


def infer_date_orders(cells: Iterable[str]) -> set[DateOrder]:
    """Return the orders proven by normalized `cells` such as `27/03/2019`."""
    orders: set[DateOrder] = set()
    for match in filter(None, map(AMBIGUOUS_DATE.fullmatch, cells)):
        first, second = int(match[1]), int(match[2])
        if min(first, second) <= 12 < max(first, second):
            orders.add("day-first" if first > 12 else "month-first")
    return orders


def parse_date(cell: str, orders: set[DateOrder], *, short_years: bool) -> date:
    """Parse a normalized `cell`, dropping any time of day. `orders` are those of its table."""
    if match := _SPREADSHEET_SERIAL.fullmatch(cell):
        return _SPREADSHEET_EPOCH + timedelta(int(match[1]))
    if match := AMBIGUOUS_DATE.fullmatch(cell):
        day, month = match[1], match[2]
        if int(day) != int(month) and _require_single_order(orders) == "month-first":
            day, month = month, day
    elif match := next(filter(None, (form.fullmatch(cell) for form in _UNAMBIGUOUS_DATES)), None):
        day, month = match["day"], match["month"]
    elif cell.isdigit():
        raise CellError(f"is a year, or a count of days from an unknown epoch. {_REMEDY}")
    else:
        raise CellError(f"is not a date. {_REMEDY}")
    try:
        return date(_parse_year(match["year"], short_years), _parse_month(month), int(day))
    except ValueError:
        uses_order = orders and match.re is AMBIGUOUS_DATE
        order = f" when read {_require_single_order(orders)}" if uses_order else ""
        raise CellError(f"is not a day of the calendar{order}. Correct it") from None


def _require_single_order(orders: set[DateOrder]) -> DateOrder:
    if len(orders) > 1:
        raise CellError("is among both day-first and month-first dates. Use year-month-day")
    if not orders:
        raise CellError(
            "could be day-first or month-first, and no other date shows which. Write dates as "
            "year-month-day, or pass `--date-order day-first` or `month-first` "
            "(`date_order` in a project's crcrisk.toml)"
        )
    return next(iter(orders))


def _parse_month(text: str) -> int:
    matches = (number for number, name in enumerate(_MONTHS, 1) if name.startswith(text))
    return int(text) if text.isdigit() else next(matches, 0)


def _parse_year(text: str, short_years: bool) -> int:
    if len(text) == 4:
        return int(text)
    if not short_years:
        raise CellError("has a two-digit year, whose century is ambiguous. Write all four digits")
    # A record's date is in the past.
    return 2000 + int(text) if 2000 + int(text) <= date.today().year else 1900 + int(text)
