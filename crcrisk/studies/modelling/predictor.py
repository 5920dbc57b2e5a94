"""The interface that fitted models, published equations and guideline rules share."""

from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from crcrisk.stats.inference import Floats


type OutputKind = Literal["risk", "score", "rule"]


class Predictor(Protocol):
    @property
    def output_kind(self) -> OutputKind:
        """A probability, a number that only ranks people, or a decision of 0 or 1."""

    def predict(self, features: pd.DataFrame, horizon: float | None = None) -> Floats:
        """Return one value a row of `features`: higher for higher risk, NaN for no prediction."""


def to_floats(column: pd.Series) -> Floats:
    """Convert a numeric or boolean `column` of any dtype to floats, with NaN for missing."""
    return column.to_numpy(dtype=float, na_value=np.nan)
