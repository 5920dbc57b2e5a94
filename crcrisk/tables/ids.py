"""Person ids: their column names, and the normalization that every reader applies."""

import re
import string
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crcrisk.tables.text import CellError

EXPLICIT_PERSON_ID_ALIASES = (
    *("patient_id", "participant_id", "subject_id", "patid"),
    *("eid", "f.eid", "participant.eid", "iid"),
)
"""Aliases of `person_id` in any table, in order of precedence."""
PERSON_ID_ALIASES = (*EXPLICIT_PERSON_ID_ALIASES, "id")
"""Aliases in a table with one row per person. In other tables, `id` may identify the row."""

_SAFE_CHARACTERS = f"{string.ascii_letters}{string.digits}_-"
_MAY_CHANGE = f"^([^A-Za-z].*)?[^{_SAFE_CHARACTERS}]|[^ -~]"
"""An id is already normalized if it has only safe characters, or is ASCII with a leading letter."""
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"))
_QUOTED_AS_TEXT = re.compile(r"""=?["'](.+?)["']?""")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[., ]\d{3}|[1-9]\d\d([, ]\d{3})+")
_FORMATTED_NUMBER = re.compile(r"(-?\d+|[1-9]\d{0,2}([,.' \u2019])\d{3}(?:\2\d{3})*)(?:[.,]0+)?")


def normalize_id(cell: str) -> str:
    """Remove spreadsheet formatting from `cell`, as in `12.0`, `'12` and `1,000,011`."""
    if cell.isascii() and cell.isalnum():
        return cell
    text = unicodedata.normalize("NFKC", cell).translate(_INVISIBLE).strip()
    if quoted := _QUOTED_AS_TEXT.fullmatch(text):
        text = quoted[1].strip()
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise CellError("is a spreadsheet error code. Replace it with the id")
    if _SCIENTIFIC.fullmatch(text):
        raise CellError(
            "is an id in scientific notation, which may have lost digits. Export ids as text"
        )
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        raise CellError(
            "has a mark that could separate thousands, decimals or several ids. "
            "Give one id a line, in plain digits or with a dash between its parts"
        )
    number = _FORMATTED_NUMBER.fullmatch(text)
    return number[1].replace(number[2] or " ", "") if number else text


def are_normalized_ids(ids: Sequence[str]) -> bool:
    """Fast sufficient test. If it returns False, apply `normalize_id` to each of `ids`."""
    return not "".join(ids).encode().translate(None, _SAFE_CHARACTERS.encode())


def normalize_ids(cells: pa.Array, on_error: Callable[[NDArray[np.bool_], str], None]) -> pa.Array:
    """Apply `normalize_id` to trimmed `cells`.

    `on_error` receives a mask of invalid cells and the message. If it returns, they are unchanged.
    """
    if pc.all(pc.ascii_is_alnum(cells), min_count=0).as_py():
        return cells
    if pc.any(pc.ends_with(cells, ".0")).as_py():  # Too frequent for the Python loop below.
        cells = pc.replace_substring_regex(cells, r"^(\d+)\.0$", r"\1")
    irregular = pc.unique(cells.filter(pc.match_substring_regex(cells, _MAY_CHANGE)))
    if not len(irregular):
        return cells
    normalized = irregular.to_pylist()
    invalid_cells: dict[str, list[str]] = {}
    for index, cell in enumerate(normalized):
        try:
            normalized[index] = normalize_id(cell)
        except CellError as error:
            invalid_cells.setdefault(str(error), []).append(cell)
    for message, invalid in invalid_cells.items():
        on_error(np.asarray(pc.is_in(cells, pa.array(invalid))), message)
    return pc.coalesce(pa.array(normalized, pa.string()).take(pc.index_in(cells, irregular)), cells)
