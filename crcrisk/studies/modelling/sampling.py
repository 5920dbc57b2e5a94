"""The sampling design, which determines whether the rows can give absolute risks."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from crcrisk.errors import CrcriskError

SamplingDesign = Literal["cohort", "case_control"]


@dataclass(frozen=True)
class Sampling:
    design: SamplingDesign = "cohort"
    prevalence: float | None = None

    def __post_init__(self) -> None:
        if self.prevalence is None:
            return
        if self.design == "cohort":
            raise CrcriskError(
                "A prevalence is only for case-control sampling: a cohort has its own. "
                "Remove it, or declare the sampling as case-control."
            )
        if not 0 < self.prevalence < 1:
            raise CrcriskError(
                f"The prevalence must be in (0, 1), got {self.prevalence:g}. Write 2% as 0.02."
            )

    def compute_control_weight(self, outcome: ArrayLike) -> float:
        """Return the population count that each control represents per case; NaN if unknown."""
        if self.design == "cohort":
            return 1.0
        is_case = np.asarray(outcome, dtype=bool)
        if self.prevalence is None or is_case.all() or not is_case.any():
            return np.nan
        return float(is_case.sum() / (~is_case).sum() * (1 - self.prevalence) / self.prevalence)

    @property
    def note(self) -> str:
        if self.design == "cohort":
            return "The rows are declared to be a cohort, so risks are absolute."
        if self.prevalence is None:
            return (
                "The rows are a case-control sample and no prevalence is given, so there are no "
                "absolute risks, predictive values, calibration or net benefit."
            )
        return (
            "The rows are a case-control sample. Risks, predictive values, calibration and net "
            f"benefit assume a prevalence of {100 * self.prevalence:g}%."
        )
