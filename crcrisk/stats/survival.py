"""Time-to-event outcomes with right censoring, competing events and delayed entry."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from crcrisk.errors import CrcriskError
from crcrisk.stats.inference import Flags, Floats, Integers

CENSORED, OUTCOME, COMPETING = 0, 1, 2


class FollowUp:
    """Each row's follow-up. A row is at risk on the interval (`entry`, `time`].

    Args:
        time: The time of the event or of censoring.
        event: 0 if censored and 1 for the outcome. Any other positive integer is a competing
            event, and is stored as `COMPETING`.
        entry: The time at which follow-up starts, if the time scale (such as age) starts earlier.
    """

    def __init__(self, time: ArrayLike, event: ArrayLike, entry: ArrayLike | None = None) -> None:
        self.time: Floats = np.asarray(time, dtype=float)
        self.entry: Floats | None = None if entry is None else np.asarray(entry, dtype=float)
        codes = np.asarray(event, dtype=float)
        if not (np.isfinite(self.time) & (self.time >= 0)).all():
            raise CrcriskError("`time` must be a finite number, 0 or more, in every row.")
        if self.entry is not None and not ((self.entry >= 0) & (self.entry <= self.time)).all():
            raise CrcriskError("`entry` must be a number between 0 and `time` in every row.")
        if not (np.isfinite(codes) & (codes >= 0) & (codes == codes.round())).all():
            raise CrcriskError(
                "`event` has an unknown or missing code. Use 0 for censored, 1 for the outcome, "
                "and 2 or a larger integer for a competing event."
            )
        self.event: Integers = np.minimum(codes, COMPETING).astype(np.int64)

    @property
    def duration(self) -> Floats:
        return self.time if self.entry is None else self.time - self.entry

    @property
    def has_competing_events(self) -> bool:
        return bool((self.event == COMPETING).any())

    def select_rows(self, rows: Flags | Integers) -> Self:
        entry = None if self.entry is None else self.entry[rows]
        return type(self)(self.time[rows], self.event[rows], entry)

    def swap_causes(self) -> Self:
        """Return a copy in which the outcome and the competing event are exchanged."""
        return type(self)(
            self.time, np.array([CENSORED, COMPETING, OUTCOME])[self.event], self.entry
        )

    def flag_cases(self, horizon: float) -> Flags:
        """Flag the rows with the outcome within `horizon` of entry, inclusive."""
        return np.asarray((self.event == OUTCOME) & (self.duration <= horizon))

    def validate_horizon(self, horizon: float) -> None:
        """Raise an error unless the risk within `horizon` of entry can be estimated."""
        if not 0 < horizon < np.inf:
            raise CrcriskError(f"`horizon` must be a positive number, got {horizon:g}.")
        if not (self.duration >= horizon).any():
            raise CrcriskError(
                f"`horizon` {horizon:g} is beyond the end of follow-up: no row is followed that "
                "long. Use a shorter horizon, in the same unit as `time`."
            )
        if not self.flag_cases(horizon).any():
            raise CrcriskError(
                f"There are no events (`event` = 1) by `horizon` {horizon:g}. Check the event "
                "codes, and that the horizon is in the same unit as `time`."
            )


def compute_reverse_cumsum(values: Floats) -> Floats:
    """Return the sums of `values` from each index to the end, along the last axis."""
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]
