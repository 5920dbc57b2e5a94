"""The tables that convert linear predictors to risks in a model file."""

from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from crcrisk.studies.modelling.terms import Condition, ModelPart

if TYPE_CHECKING:
    from crcrisk.stats.inference import Floats


class RiskBand(ModelPart):
    """The risk for a points total from `at_least` up to the next band."""

    at_least: float
    risk: float = Field(gt=0, lt=1)


class BaselineSurvival(ModelPart):
    """Survival to `horizon` at a linear predictor of 0."""

    when: Condition = Field(default_factory=dict)
    horizon: PositiveFloat
    survival: float = Field(gt=0, le=1)


class BaselineHazards(ModelPart):
    """Cause-specific cumulative hazards in consecutive intervals, at linear predictors of 0.

    The intervals either partition the time up to `horizon`, or lie between `edges` on the scale of
    the model's `entry` input.
    """

    when: Condition = Field(default_factory=dict)
    horizon: PositiveFloat | None = None
    edges: tuple[float, ...] = ()
    hazards: tuple[tuple[NonNegativeFloat, ...], ...] = Field(min_length=1)
    """One row an interval: the model's outcome, then each of its `other_outcomes`."""
    steps: tuple[PositiveFloat, ...] = ()
    """For a product-limit estimate, each interval's number of equal discrete steps."""

    @model_validator(mode="after")
    def _check_intervals(self) -> Self:
        if (self.horizon is None) != bool(self.edges):
            raise ValueError("baseline hazards take either `horizon` or `edges`")
        if self.edges and len(self.edges) != len(self.hazards) + 1:
            raise ValueError("`edges` needs one more value than `hazards` has rows")
        if any(left >= right for left, right in pairwise(self.edges)):
            raise ValueError("`edges` must increase")
        if self.steps and len(self.steps) != len(self.hazards):
            raise ValueError("`steps` needs one value for each row of `hazards`")
        return self

    def compute_risk(
        self, hazard_ratios: Floats, is_outcome: Floats, entry: Floats, horizon: float
    ) -> Floats:
        """Return the cumulative incidence between `entry` and `entry + horizon`.

        `hazard_ratios` is causes by rows, and `is_outcome` is 1 for each cause that is counted.
        The result is NaN where the period extends beyond `edges`.
        """
        hazards = np.array(self.hazards)
        risk = np.zeros(hazard_ratios.shape[1])
        for index in reversed(range(len(hazards))):
            exposure = hazard_ratios
            if self.edges:
                start, end = self.edges[index : index + 2]
                overlap = np.minimum(entry + horizon, end) - np.maximum(entry, start)
                exposure = hazard_ratios * (np.maximum(overlap, 0) / (end - start))
            step_count = self.steps[index] if self.steps else None
            risk = add_interval(risk, hazards[index, :, None] * exposure, is_outcome, step_count)
        if not self.edges:
            return risk
        covered = (entry >= self.edges[0]) & (entry + horizon <= self.edges[-1])
        return np.where(covered, risk, np.nan)


def add_interval(
    later_risk: Floats, hazards: Floats, is_outcome: Floats, step_count: Floats | float | None
) -> Floats:
    """Return the risk from an interval's start, given `later_risk` from its end.

    The first axis of `hazards` is the cause. Each event has the causes' proportions of the total.
    """
    total = hazards.sum(axis=0)
    outcome_fraction = hazards[is_outcome > 0].sum(axis=0) / np.maximum(total, 1e-300)
    if step_count is None:
        event_probability = -np.expm1(-total)
    else:
        with np.errstate(divide="ignore"):
            event_probability = -np.expm1(step_count * np.log1p(-np.minimum(total / step_count, 1)))
    return np.asarray(later_risk + event_probability * (outcome_fraction - later_risk))
