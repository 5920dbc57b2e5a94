"""The elastic net as a scikit-learn classifier."""

import warnings
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from crcrisk.errors import CrcriskError
from crcrisk.stats import elastic_net
from crcrisk.stats.penalised_products import Floats

_WARM_START_COUNT = 6


class ElasticNetClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Logistic regression with glmnet's penalty, in which some columns may go unpenalised.

    Args:
        penalty: The penalty's strength, glmnet's `lambda`.
        alpha: The mixing value, as in glmnet: 0 is ridge and 1 is lasso.
        penalty_factor: A weight for each column, 0 for none. Rescaled to sum to their number.
        standardise: Penalise the coefficients of standardised columns. Either way, `coef_` is
            on the original scale.
        tol: The largest violation of an optimality condition, on the standardised scale.
        max_steps: Newton steps before a `ConvergenceWarning`.
    """

    def __init__(
        self,
        penalty: float = 0.01,
        alpha: float = 0.5,
        *,
        penalty_factor: ArrayLike | None = None,
        standardise: bool = True,
        tol: float = elastic_net.TOLERANCE,
        max_steps: int = elastic_net.MAX_STEPS,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.penalty_factor = penalty_factor
        self.standardise = standardise
        self.tol = tol
        self.max_steps = max_steps

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        check_scalar(self.penalty, "penalty", Real, min_val=0)
        check_scalar(self.alpha, "alpha", Real, min_val=0, max_val=1)
        check_scalar(self.standardise, "standardise", (bool, np.bool_))
        check_scalar(self.tol, "tol", Real, min_val=0, include_boundaries="neither")
        check_scalar(self.max_steps, "max_steps", Integral, min_val=1)
        x, labels = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(labels)
        if type_of_target(labels) != "binary":
            raise ValueError("Only binary classification is supported.")
        self.classes_, outcome = np.unique(labels, return_inverse=True)
        weights = np.ones(len(x))
        if sample_weight is not None:
            weights = check_array(
                sample_weight, ensure_2d=False, dtype=float, ensure_non_negative=True
            )
        if weights.shape != (len(x),) or not weights.any():
            raise ValueError("`sample_weight` needs one weight for each row, not all zero.")
        try:
            path = self._solve_path(x, outcome, weights)
        except CrcriskError as error:
            raise ValueError(str(error)) from None
        self.coef_, self.intercept_ = path.coefficients[-1:], path.intercepts[-1:]
        self.converged_ = bool(path.converged[-1])
        if not self.converged_:
            message = "The elastic net did not converge. Raise `max_steps` or the penalty."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _solve_path(
        self, x: Floats, outcome: ArrayLike, weights: Floats
    ) -> elastic_net.RegularisationPath:
        """Solve a short path down to `penalty`, whose warm starts keep the active set small."""
        with elastic_net.prepare_problem(
            x,
            outcome,
            penalty_factor=self.penalty_factor,
            weights=weights,
            standardise=self.standardise,
            tolerance=self.tol,
            max_steps=self.max_steps,
        ) as problem:
            larger = problem.compute_max_penalty(self.alpha) / 2 ** np.arange(1, _WARM_START_COUNT)
            warm_starts = larger[(larger > self.penalty) & (self.alpha > 0)]
            return problem.solve_paths(self.alpha, [*warm_starts, self.penalty])[0]

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the log odds of `classes_[1]` for each row of `X`."""
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False) @ self.coef_[0] + self.intercept_[0])

    def predict_proba(self, X: ArrayLike) -> Floats:
        return np.asarray(expit(self.decision_function(X)[:, None] * [-1, 1]))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        positive = self.decision_function(X) > 0
        return np.asarray(self.classes_[positive.astype(int)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
