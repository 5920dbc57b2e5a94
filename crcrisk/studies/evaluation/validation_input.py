"""Reading and checking the table that `validate` evaluates."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from crcrisk.errors import CrcriskError
from crcrisk.stats.inference import Flags, Floats
from crcrisk.stats.survival import COMPETING, FollowUp
from crcrisk.studies.evaluation.groups import MISSING, RARE
from crcrisk.studies.modelling.covariates import read_covariate
from crcrisk.studies.modelling.predictor import to_floats
from crcrisk.studies.modelling.terms import MAX_LEVELS, MIN_LEVEL_COUNT
from crcrisk.tables.input_table import InputTable
from crcrisk.tables.reader import read_table

_MAX_NUMERIC_LEVELS = 10
_QUINTILES = (0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True)
class ValidationColumns:
    """The columns to read, by role. `outcome` is None if `time` and `event` are set."""

    outcome: str | None
    time: str | None
    event: str | None
    risks: Sequence[str]
    scores: Sequence[str]
    rules: Sequence[str]
    adjust: Sequence[str]
    subgroups: Sequence[str]
    group: str | None

    @property
    def outcomes(self) -> list[str]:
        return [name for name in (self.outcome, self.time, self.event) if name is not None]

    @property
    def predictions(self) -> list[str]:
        return [*self.risks, *self.scores, *self.rules]


@dataclass(frozen=True)
class ValidationInput:
    outcome: Floats | FollowUp
    values: dict[str, Floats]
    """Each risk, score and rule. Only a rule may be NaN."""
    covariates: Floats
    subgroups: dict[str, Flags]
    groups: dict[str, Flags]
    competing_codes: list[int]
    dropped_count: int


def read_validation_input(
    path: Path, columns: ValidationColumns, drop_missing: bool
) -> ValidationInput:
    """Read `columns` from `path`. A missing value is an error unless `drop_missing` is set."""
    group = [] if columns.group is None else [columns.group]
    names = [*columns.outcomes, *columns.predictions, *columns.adjust, *columns.subgroups, *group]
    table = read_table(path, list(dict.fromkeys(names)), one_row_per_person=True)
    if columns.outcome is None:
        outcomes = read_event_times(table, *columns.outcomes)
    else:
        is_case = table.read_flags(columns.outcome, yes=["case"], no=["control"])
        outcomes = {columns.outcome: to_floats(is_case)}
    values = {name: _read_risks(table, name) for name in columns.risks}
    values |= {name: to_floats(table.read_numbers(name)) for name in columns.scores}
    covariates = {name: read_covariate(table, name) for name in columns.adjust}
    complete = np.ones(len(table), dtype=bool)
    for name, column in [*outcomes.items(), *values.items(), *covariates.items()]:
        is_missing = np.asarray(pd.isna(column))
        complete &= ~is_missing
        if not drop_missing:
            table.reject_rows(is_missing, name, "is missing. Fill it in, or add --drop-missing")
    *times, codes = (column[complete] for column in outcomes.values())
    if not times and len(np.unique(codes)) < 2:
        raise CrcriskError(
            f"{path}, column '{columns.outcome}': the usable rows have no "
            f"{'controls' if codes.any() else 'cases'}, so only one class. "
            "Validation needs people with the outcome (1) and without it (0)."
        )
    for name in columns.rules:
        values[name] = to_floats(table.read_flags(name, yes=["positive"], no=["negative"]))
    dummies = [
        pd.get_dummies(column[complete].to_frame(), drop_first=True, dtype=float)
        for column in covariates.values()
    ]
    return ValidationInput(
        FollowUp(times[0], codes) if times else codes,
        {name: column[complete] for name, column in values.items()},
        np.hstack([np.empty((complete.sum(), 0)), *dummies]),
        _read_groups(table, columns.subgroups, complete, _MAX_NUMERIC_LEVELS),
        _read_groups(table, group, complete, len(table)),
        np.unique(codes[codes >= COMPETING]).astype(int).tolist(),
        int((~complete).sum()),
    )


def read_event_times(table: InputTable, time: str, event: str) -> dict[str, Floats]:
    """Return the checked columns `time` and `event` of `table`, with NaN for a missing value."""
    times = to_floats(table.read_numbers(time))
    table.reject_rows(times < 0, time, "is negative. A follow-up time must be 0 or more")
    try:
        codes = to_floats(table.read_flags(event, yes=["event", "case"], no=["censored"]))
    except CrcriskError:
        codes = to_floats(table.read_numbers(event))
    table.reject_rows(
        (codes < 0) | (codes % 1 > 0),
        event,
        "is an unknown event code. Write 0 for censored, 1 for the outcome, and 2 or a larger "
        "integer for a competing event",
    )
    return {time: times, event: codes}


def _read_risks(table: InputTable, name: str) -> Floats:
    risks = to_floats(table.read_numbers(name, units={"%": 0.01}))
    table.reject_rows(
        (risks < 0) | (risks > 1),
        name,
        "is outside 0 to 1. Divide percentages by 100, or use --score for a column that only ranks",
    )
    return risks


def _read_groups(
    table: InputTable, names: Sequence[str], rows: Flags, max_numeric_levels: int
) -> dict[str, Flags]:
    """Return a mask over `rows` for each level of each column in `names`.

    A number with more than `max_numeric_levels` values is divided into quintiles. Rare levels are
    merged, because their labels could identify people.
    """
    masks: dict[str, Flags] = {}
    for name in names:
        column = read_covariate(table, name)[rows]
        codes, levels = pd.factorize(column, sort=True)
        labels = [f"{level:.15g}" if isinstance(level, float) else level for level in levels]
        if column.dtype == float and len(levels) > max_numeric_levels:
            cuts = np.nanquantile(column, _QUINTILES)
            codes = np.where(codes < 0, -1, cuts.searchsorted(column))
            labels = [f"quintile {index + 1}" for index in range(len(cuts) + 1)]
        elif len(levels) > MAX_LEVELS:
            raise CrcriskError(
                f"{table.path}, column '{name}': there are more than {MAX_LEVELS} groups."
            )
        for code, label in [*enumerate(labels), (-1, MISSING)]:
            mask = codes == code
            if mask.any():
                key = f"{name}={RARE if code >= 0 and mask.sum() < MIN_LEVEL_COUNT else label}"
                masks[key] = masks.get(key, False) | mask
    return masks
