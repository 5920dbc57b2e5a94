"""Give the other predictors their own calibration slope where a strong predictor is missing.

An indicator calibrates the mean risk of people with and without a value, but not its spread. With
the value, the other coefficients are adjusted for it. Without it, they must also stand in for it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crcrisk.stats.inference import Floats
from crcrisk.studies.modelling.design_matrix import DesignColumn, DesignMatrix, EncodedTerm
from crcrisk.studies.modelling.estimators import LinearEstimator
from crcrisk.studies.modelling.selectors import Selector
from crcrisk.studies.modelling.terms import Factor

_MIN_MISSING_FRACTION = 0.1
_MIN_EVENTS = 20
"""Among both the rows with the value and those without it."""
_MIN_EFFECT_SD = 0.5
"""The SD of the predictor's part of the linear predictor, in the rows that have it."""
_LINEAR_PREDICTOR = Factor(input="linear_predictor")


@dataclass(frozen=True)
class MissingSlopeTerm(EncodedTerm):
    """One column: a missing-value indicator times a fixed linear combination of other columns."""

    parts: tuple[tuple[DesignColumn, float], ...]

    is_adjustment = True

    @cached_property
    def block(self) -> Floats:
        return np.array([sum(w * self.data.multiply_factors(column) for column, w in self.parts)])

    def expand_columns(self, slopes: Floats) -> list[tuple[DesignColumn, float]]:
        return [(column, weight * float(slopes[0])) for column, weight in self.parts]


@dataclass(eq=False)
class MissingSlopeAdjuster(Selector):
    """Retains every term, and adds a `MissingSlopeTerm` for each strong, often missing input."""

    estimator: LinearEstimator
    """Its preliminary fit gives the linear combination."""

    def transform(self, design: DesignMatrix) -> DesignMatrix:
        if not self.added_:
            return design
        data = next(iter(design.terms.values())).data
        added = {name: replace(term, data=data) for name, term in self.added_.items()}
        return replace(design, terms={**design.terms, **added})

    def fit(self, design: DesignMatrix, y: None = None) -> MissingSlopeAdjuster:
        self.design_ = design
        self.added_: dict[str, MissingSlopeTerm] = {}
        columns, outcome, slopes = design.columns, design.dataset.outcome, None
        for index in np.flatnonzero(design.is_missing_indicator):
            indicator, missing = columns[index - 1][0], design.matrix[:, index] == 1
            event_count = min(outcome[missing].sum(), outcome[~missing].sum())
            if missing.mean() < _MIN_MISSING_FRACTION or event_count < _MIN_EVENTS:
                continue
            if slopes is None:
                spec = self.spec.model_copy(update={"shrinkage": "none", "missing": "indicator"})
                slopes = replace(self.estimator, spec=spec).fit(design).coefficients_[1:]
            reads_input = np.array([any(f.input == indicator.input for f in c) for c in columns])
            effect = design.matrix[~missing, 1:] @ (slopes * reads_input)
            parts = tuple(
                ((indicator, *column), float(slope))
                for column, slope, is_own in zip(columns, slopes, reads_input, strict=True)
                if not (is_own or column[0].is_missing)
            )
            if parts and effect.std() >= _MIN_EFFECT_SD:
                data = next(iter(design.terms.values())).data
                label = (indicator, _LINEAR_PREDICTOR)
                term = MissingSlopeTerm((data.sources[indicator.input],), (label,), data, parts)
                self.added_[f"{indicator.label}:{_LINEAR_PREDICTOR.label}"] = term
        return self
