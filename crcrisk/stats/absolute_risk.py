"""Absolute risk from relative risks and baseline hazards, with a competing event."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from crcrisk.errors import CrcriskError
from crcrisk.stats.inference import Floats
from crcrisk.stats.survival import FollowUp

_INTERVALS_PER_HORIZON = 20
_ENTRY_INTERVAL_COUNT = 40


class CumulativeHazard(NamedTuple):
    """A step function. `times` are individuals' event times, so it must never be exported."""

    times: Floats
    increments: Floats

    def evaluate(self, times: ArrayLike) -> Floats:
        """Return the cumulative hazard at `times`. An event at time 0 counts just after 0."""
        at = np.asarray(times, dtype=float)
        cumulative = np.append(0, self.increments.cumsum())
        return np.where(at > 0, cumulative[self.times.searchsorted(at, "right")], 0)


class HazardTable(NamedTuple):
    """Cumulative hazards of the outcome and the competing event, linear between `times`."""

    times: Floats
    outcome: Floats
    competing: Floats

    @classmethod
    def from_rates(cls, edges: ArrayLike, incidence: ArrayLike, mortality: ArrayLike) -> Self:
        """Build a table from rates per unit of person-time, between consecutive `edges`."""
        times = np.asarray(edges, dtype=float)
        widths, rates = np.diff(times), np.array([incidence, mortality], dtype=float)
        if rates.shape[1] != len(widths) or not (widths > 0).all():
            raise CrcriskError("`edges` must increase, and have one more value than the rates.")
        if not (np.isfinite(rates) & (rates >= 0)).all():
            raise CrcriskError("`incidence` and `mortality` must be finite rates, 0 or more.")
        return cls(times, *np.pad((rates * widths).cumsum(axis=1), ((0, 0), (1, 0))))


def compute_product_limit_risk(
    outcome: CumulativeHazard,
    competing: CumulativeHazard,
    relative_risk: Floats,
    competing_relative_risk: Floats,
    horizon: float,
) -> Floats:
    """Return the cause-specific risk by `horizon` from every event time, as riskRegression does.

    Time and memory are proportional to the rows times the event times.
    """
    times = np.union1d(outcome.times, competing.times)
    increments = np.zeros((len(times), 2))
    for column, hazard in enumerate((outcome, competing)):
        increments[times.searchsorted(hazard.times), column] = hazard.increments
    increments = increments[times <= horizon]
    totals = np.column_stack([relative_risk, competing_relative_risk]) @ increments[:-1].T
    survival = np.maximum(1 - totals, 0).cumprod(axis=1)
    risk = relative_risk * (increments[:1, 0].sum() + survival @ increments[1:, 0])
    return np.asarray(np.minimum(risk, 1))


def build_time_grid(follow_up: FollowUp, horizons: Sequence[float]) -> Floats:
    """Return the times at which to tabulate a baseline. They reveal no individual's time.

    They divide each of `horizons` evenly. With delayed entry they are round numbers that span
    `follow_up` on its own time scale.
    """
    if follow_up.entry is None:
        grids = [np.linspace(0, horizon, _INTERVALS_PER_HORIZON + 1)[:-1] for horizon in horizons]
        return np.union1d(np.concatenate(grids).round(9), horizons)
    first, last = follow_up.entry.min(), follow_up.time.max()
    step = choose_round_step((last - first) / _ENTRY_INTERVAL_COUNT)
    return np.asarray(step * np.arange(np.floor(first / step), np.ceil(last / step) + 1))


def choose_round_step(target: float) -> float:
    """Return the number nearest to `target`, in ratio, that is 1, 2 or 5 times a power of 10."""
    candidates = 10.0 ** np.floor(np.log10(target)) * np.array([1, 2, 5, 10])
    return float(candidates[np.abs(np.log(candidates / target)).argmin()])


def calibrate_baseline(
    population: HazardTable, relative_risks: ArrayLike, weights: ArrayLike | None = None
) -> HazardTable:
    """Return the baseline under which a reference sample has the incidence of `population`.

    In each year of age, the incidence is divided by the mean of `relative_risks` among the people
    who are still free of the outcome (Pal Choudhury and others, 2020: iCARE). The times of
    `population` are ages in years. Competing mortality does not depend on the relative risk.
    """
    ratios = np.asarray(relative_risks, dtype=float)
    at_risk = np.ones(len(ratios)) if weights is None else np.array(weights, dtype=float)
    ages = np.union1d(population.times, np.arange(population.times[0], population.times[-1]))
    baseline = [0.0]
    for incidence in np.diff(np.interp(ages, population.times, population.outcome)):
        baseline.append(incidence / np.average(ratios, weights=at_risk))
        at_risk *= np.exp(-ratios * baseline[-1])
    mortality = np.interp(ages, population.times, population.competing)
    return HazardTable(ages, np.cumsum(baseline), mortality)


def find_starting_ages(risks: ArrayLike, ages: ArrayLike, threshold: float) -> Floats:
    """Return the first of `ages` at which each column of `risks` reaches `threshold`.

    `risks` has one row for each age. The result is infinite where the threshold is never reached.
    """
    is_reached = np.asarray(risks) >= threshold
    return np.where(is_reached.any(axis=0), np.asarray(ages)[is_reached.argmax(axis=0)], np.inf)
