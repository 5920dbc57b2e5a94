"""The rows that a model is fitted to or evaluated on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
import pandas as pd

from crcrisk.stats.inference import Flags, Floats
from crcrisk.stats.survival import FollowUp
from crcrisk.studies.modelling.predictor import to_floats
from crcrisk.studies.modelling.sampling import Sampling


@dataclass(frozen=True)
class TimeToEvent:
    """The columns of a time-to-event outcome, and the horizons at which risk is predicted.

    `event` is 0 for censoring, 1 for the outcome, and any other value for a competing event.
    With `entry`, a row is at risk on (`entry`, `time`], and horizons are counted from `entry`.
    """

    time: str
    event: str
    horizons: tuple[float, ...]
    entry: str | None = None
    time_unit: str | None = None


@dataclass(frozen=True)
class Dataset:
    """`rows` has `person_id` and, unless `time_to_event` is set, an `outcome` of 0 or 1."""

    rows: pd.DataFrame
    sampling: Sampling = field(default_factory=Sampling)
    split: str = "all"
    weights: Floats | None = None
    """Row weights for selectors and estimators. The encoder ignores them."""
    time_to_event: TimeToEvent | None = None
    score_ids: Mapping[str, str] = field(default_factory=dict)
    """The id of the polygenic score in each column that holds one."""
    fixed_control_weight: float | None = None

    @cached_property
    def outcome(self) -> Floats:
        if self.time_to_event:
            return np.asarray(to_floats(self.rows[self.time_to_event.event]) == 1, dtype=float)
        return to_floats(self.rows["outcome"])

    @cached_property
    def follow_up(self) -> FollowUp:
        """The validated columns of `time_to_event`, which must be set."""
        names = cast(TimeToEvent, self.time_to_event)
        entry = to_floats(self.rows[names.entry]) if names.entry else None
        return FollowUp(to_floats(self.rows[names.time]), to_floats(self.rows[names.event]), entry)

    @cached_property
    def control_weight(self) -> float:
        """The population count that each control represents per case; NaN if it is unknown."""
        if self.fixed_control_weight is not None:
            return self.fixed_control_weight
        return self.sampling.compute_control_weight(self.outcome)

    @property
    def counts(self) -> dict[str, int]:
        return {"n": len(self.rows), "events": int(self.outcome.sum())}

    def has_min_cases(self, count: int) -> bool:
        """Return whether there are `count` cases and, for a binary outcome, as many controls."""
        case_count = int(self.outcome.sum())
        control_count = count if self.time_to_event else len(self.rows) - case_count
        return min(case_count, control_count) >= count

    def select_rows(self, mask: Flags | pd.Series, *, keep_control_weight: bool = False) -> Self:
        """Return the rows where `mask` is true.

        A subgroup has no prevalence of its own, so it needs `keep_control_weight`.
        """
        selected = np.asarray(mask, dtype=bool)
        weight = self.control_weight if keep_control_weight else self.fixed_control_weight
        return replace(
            self,
            rows=self.rows[selected],
            weights=None if self.weights is None else self.weights[selected],
            fixed_control_weight=weight,
        )

    def select_split(self, split: str) -> Self:
        """Return the rows whose `split` column equals `split`."""
        return replace(self.select_rows(self.rows["split"] == split), split=split)
