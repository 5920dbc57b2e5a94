"""Defaults that settings and commands read without importing the numerical libraries."""

from typing import Literal

Estimator = Literal["A", "B", "C", "D", "E"]
"""An estimator of the covariate-adjusted AUC; see `adjusted_auc`."""

ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0)
"""The elastic net's mixing values, from ridge to lasso."""
FOLDS = 10
