"""Conversion of a block of the participant table to baseline fields and coded events."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crcrisk.sources.record_dates import Dates, clear_placeholders
from crcrisk.sources.schema import PRINCIPAL_COMPONENT_COUNT
from crcrisk.sources.ukb import fields
from crcrisk.sources.ukb.blocks import Block
from crcrisk.sources.ukb.cells import RawColumn
from crcrisk.sources.ukb.headers import FieldColumn
from crcrisk.sources.ukb.layouts import parse_classification_code
from crcrisk.sources.ukb.settings import ParticipantOptions

_NUMBERS = {
    "birth_year": 34,
    "visit_age": 21003,
    "recruitment_age": 21022,
    "townsend": 22189,
    "bmi": 21001,
    "waist_cm": 48,
}
_DATES = {"recruited_on": 53, "lost_on": 191}
_CATEGORIES = {
    "sex": (31, fields.SEX),
    "birth_month": (52, fields.MONTH),
    "centre": (54, fields.CENTRE),
    "ethnicity": (21000, fields.ETHNICITY),
    "cluster": (22006, fields.WHITE_BRITISH_CLUSTER),
    "ever_smoked": (20160, fields.YES_NO),
    "smoking": (20116, fields.SMOKING),
    "alcohol": (1558, fields.ALCOHOL),
    "processed_meat": (1349, fields.PROCESSED_MEAT),
    "diabetes": (2443, fields.YES_NO),
}
_RELATIVES = {"father": 20107, "mother": 20110, "sibling": 20111}
_COMPONENTS, _ANCESTRY, DEATH_DATE = 22009, 30079, 40000


@dataclass(frozen=True)
class CodedField:
    code_field: int
    date_field: int
    source: str
    system: str


CODED_FIELDS = (
    CodedField(40006, 40005, "registry", "icd10"),
    CodedField(40013, 40005, "registry", "icd9"),
    CodedField(40001, DEATH_DATE, "death", "icd10"),
    CodedField(40002, DEATH_DATE, "death", "icd10"),
    CodedField(41270, 41280, "hospital", "icd10"),
    CodedField(41271, 41281, "hospital", "icd9"),
    CodedField(41272, 41282, "hospital", "opcs4"),
)


def select_columns(
    columns: Sequence[FieldColumn], coded_fields: Sequence[CodedField], score_field: int
) -> list[FieldColumn]:
    """Return the `columns` to parse: each instance of `coded_fields`, and the first of others."""
    repeated_fields = {DEATH_DATE}.union(*((c.code_field, c.date_field) for c in coded_fields))
    baseline_fields = {
        *(*_NUMBERS.values(), *_DATES.values(), *_RELATIVES.values()),
        *(field for field, _ in _CATEGORIES.values()),
        *(_ANCESTRY, score_field),
    }
    return [
        column
        for column in columns
        if column.field in repeated_fields
        or (column.field in baseline_fields and column.instance == 0)
        or (column.field == _COMPONENTS and (column.array or 0) <= PRINCIPAL_COMPONENT_COUNT)
    ]


class ParticipantBlock:
    def __init__(
        self, block: Block, columns: Sequence[FieldColumn], options: ParticipantOptions
    ) -> None:
        self._block, self._options = block, options
        self._columns: dict[int, list[FieldColumn]] = defaultdict(list)
        for column in columns:
            self._columns[column.field].append(column)
        ids = block["eid"]
        self.person_ids = ids.parse_distinct_ids().take(ids.indices)

    def read_fields(self) -> dict[str, Any]:
        """Return an array for each baseline field that the file has, keyed by column name."""
        numbers = _NUMBERS | {"ready_score": self._options.score_field}
        components = self._columns[_COMPONENTS]
        columns = {
            **{name: self._read_field(f, RawColumn.parse_numbers) for name, f in numbers.items()},
            **{name: self._read_field(field, _read_dates) for name, field in _DATES.items()},
            **{
                name: self._read_field(field, RawColumn.decode_values, coding)
                for name, (field, coding) in _CATEGORIES.items()
            },
            **{f"{name}_bowel_cancer": self._read_history(f) for name, f in _RELATIVES.items()},
            **{f"pc{c.array}": self._block[c.name].parse_numbers() for c in components},
            "ancestry": self._read_field(_ANCESTRY, self._decode_ancestry),
        }
        if deaths := [_read_dates(self._block[c.name]) for c in self._columns[DEATH_DATE]]:
            columns["death_date"] = np.fmin.reduce(deaths)
        return {name: values for name, values in columns.items() if values is not None}

    def read_events(self, coded: CodedField) -> Iterator[pa.Table]:
        """Hospital codes pair with their dates by array index, and other codes by instance."""
        by_array = coded.source == "hospital"
        date_items = list(self._split_items(coded.date_field, by_array))
        slot_count = 1 + max((int(slots.max(initial=0)) for _, slots, _ in date_items), default=0)
        # The additional slot is undated, for codes beyond the last date.
        dates = np.full((slot_count + 1, len(self._block)), np.datetime64("NaT", "D"))
        for rows, slots, items in date_items:
            dates[slots, rows] = _read_dates(items)
        for rows, slots, items in self._split_items(coded.code_field, by_array):
            event_dates = dates[np.minimum(slots, slot_count), rows]
            yield pa.table(
                {
                    "person_id": self.person_ids.take(rows),
                    "event_date": pa.array(event_dates, from_pandas=True),
                    "source": pa.repeat(coded.source, len(rows)),
                    "system": pa.repeat(coded.system, len(rows)),
                    "code": items.parse_text(parse_classification_code).to_arrow().cast("string"),
                }
            )

    def _read_field(self, field: int, convert: Callable[..., NDArray[Any]], *arguments: Any) -> Any:
        """Coalesce the columns of `field`, which include those of a field that it superseded."""
        merged = None
        for column in self._columns[field]:
            values = convert(self._block[column.name], *arguments)
            merged = values if merged is None else np.where(pd.isna(merged), values, merged)
        return merged

    def _split_items(
        self, field: int, by_array: bool
    ) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64], RawColumn]]:
        """Yield each item's row, slot and cell, whether a cell holds one item or a list."""
        for column in self._columns[field]:
            cells = self._block[column.name]
            lists = pa.array(list(map(_split_list, cells.texts)), pa.list_(pa.binary()))
            lists = lists.take(cells.indices)
            rows = pc.list_parent_indices(lists).to_numpy()
            if by_array:
                slots = np.arange(len(rows)) - lists.offsets.to_numpy()[rows] + (column.array or 0)
            else:
                slots = np.full(len(rows), column.instance)
            items = lists.flatten().dictionary_encode()
            indices = items.indices.to_numpy()
            yield (
                rows,
                slots,
                replace(cells, distinct=items.dictionary, indices=indices, item_rows=rows),
            )

    def _read_history(self, field: int) -> pd.arrays.BooleanArray | None:
        """Return whether the relative's illnesses in `field` include bowel cancer."""
        if not self._columns[field]:
            return None
        has_cancer, is_unsure, has_answer = np.zeros((3, len(self._block)), bool)
        for rows, _, items in self._split_items(field, by_array=True):
            answers = items.map_cells(lambda text: text.lower().removesuffix(".0"), str)
            has_cancer[rows[np.isin(answers, list(fields.BOWEL_CANCER))]] = True
            is_unsure[rows[np.isin(answers, list(fields.SECOND_GROUP_UNKNOWN))]] = True
            has_answer[rows[~np.isin(answers, list(fields.FIRST_GROUP_UNKNOWN))]] = True
        return pd.arrays.BooleanArray(has_cancer, mask=~has_cancer & (is_unsure | ~has_answer))

    def _decode_ancestry(self, cells: RawColumn) -> NDArray[Any]:
        custom_codes = self._options.ancestry_codes

        def decode_cell(text: str) -> str | None:
            abbreviation = text.lower().rpartition("(")[2].removesuffix(")")
            return custom_codes.get(text.removesuffix(".0")) or fields.ANCESTRIES.get(abbreviation)

        is_unknown = np.array([bool(text) and not decode_cell(text) for text in cells.texts])
        # If the raw codes are not configured, the White British cluster is the fallback.
        if is_unknown.any() and self._columns[_CATEGORIES["cluster"][0]] and not custom_codes:
            return np.full(len(self._block), None)
        cells.reject_cells(
            is_unknown,
            "this ancestry is not known. Export labels, or map each code to an ancestry under "
            "`ancestry_codes` in crcrisk.toml",
        )
        return cells.map_cells(decode_cell)


def _read_dates(cells: RawColumn) -> Dates:
    return clear_placeholders(cells.parse_dates())


def _split_list(cell: str) -> list[str]:
    """Split `["C187","I10"]`, `[4, 1]` or `Stroke|Bowel cancer`. A label may contain commas."""
    if not cell.startswith(("[", '"[')):
        return cell.split("|") if cell else []
    content = cell.strip("[]\"' ")
    is_quoted = '"' in cell[1:-1] or "'" in cell
    separator = r"""["']+\s*,\s*["']+""" if is_quoted else r"\s*,\s*"
    return re.split(separator, content) if content else []
