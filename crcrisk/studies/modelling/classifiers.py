"""Models that are not equations: any scikit-learn classifier, and the boosted-tree benchmark."""

import warnings
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from crcrisk.errors import CrcriskError, suggest_name
from crcrisk.stats.inference import Floats, Integers
from crcrisk.studies.modelling.design_matrix import DesignColumn, DesignMatrix
from crcrisk.studies.modelling.estimators import Estimator
from crcrisk.studies.modelling.predictor import OutputKind, Predictor
from crcrisk.studies.modelling.spec import ClassifierSpec
from crcrisk.studies.modelling.splits import assign_folds
from crcrisk.studies.modelling.terms import Input, InputValues

_BOOSTING_PARAMETERS = {
    "learning_rate": 0.1,
    "max_depth": 3,
    "max_bins": 63,
    "min_samples_leaf": 30,
    "l2_regularization": 10,
    "max_iter": 300,
    "early_stopping": True,
    "n_iter_no_change": 10,
    "random_state": 0,
}
_BOOSTING_FOLDS = 5
_MAX_CONTROLS_PER_CASE = 20
"""More controls would add much time to boosting and little information."""
_MIN_PROBABILITY = 1e-12


@dataclass(frozen=True)
class ClassifierPredictor:
    """Fitted classifiers and their encoding. It can contain participants' values."""

    inputs: tuple[Input, ...]
    columns: tuple[DesignColumn, ...]
    members: list[Any]
    """The classifiers whose log odds are averaged."""
    control_weight: float
    """The population count that each training control represents; NaN gives only a score."""
    scaler: Any = None
    base: Predictor | None = None
    """If set, its prediction is the first feature."""

    @property
    def output_kind(self) -> OutputKind:
        return "score" if np.isnan(self.control_weight) else "risk"

    def predict(self, features: pd.DataFrame, horizon: float | None = None) -> Floats:
        log_odds = self.compute_log_odds(features)
        if self.output_kind == "score":
            return log_odds
        return np.asarray(expit(log_odds - np.log(self.control_weight)), dtype=float)

    def compute_log_odds(self, rows: pd.DataFrame) -> Floats:
        """Return the log odds at the training prevalence; NaN for a row with an unknown level."""
        data = InputValues(self.inputs, rows)
        first = [self.base.predict(rows)] if self.base else []
        matrix = np.column_stack([*first, *map(data.multiply_factors, self.columns)])
        # Boosted trees, which have no scaler, accept NaN.
        is_valid = ~np.isnan(matrix).any(axis=1) | (self.scaler is None)
        log_odds = np.full(len(rows), np.nan)
        if is_valid.any():
            matrix = matrix if self.scaler is None else self.scaler.transform(matrix[is_valid])
            log_odds[is_valid] = np.mean([self._score_rows(m, matrix) for m in self.members], 0)
        return log_odds

    def _score_rows(self, member: Any, matrix: Floats) -> Any:
        if self.scaler is not None and hasattr(member, "predict_proba"):
            risks = member.predict_proba(matrix)[:, 1]
            return logit(risks.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
        return getattr(member, "decision_function", member.predict)(matrix)


@dataclass(eq=False)
class ClassifierEstimator(Estimator):
    """Fits `spec.estimator` to standardised columns, and tunes its `grid` in family folds.

    Attributes:
        best_parameters_: The selected values of the grid.
    """

    tuning: dict[str, Any] | None = field(default=None, kw_only=True)
    """Values of the grid to use without cross-validation."""

    def copy_for_refit(self, *, same_terms: bool) -> Self:
        return replace(self, tuning=self.best_parameters_)

    @property
    def predictor(self) -> ClassifierPredictor:
        return self.predictor_

    @property
    def training_log_odds(self) -> Floats:
        return self.predictor_.compute_log_odds(self.design_.dataset.rows)

    def _fit_design(self, design: DesignMatrix) -> None:
        spec, dataset = ClassifierSpec.model_validate(self.spec.estimator), design.dataset
        classifier = build_classifier(spec, self.seed).set_params(**self.tuning or {})
        indices, weight_argument = _expand_weights(dataset.weights, len(dataset.rows))
        if weight_argument and not has_fit_parameter(classifier, "sample_weight"):
            raise CrcriskError(f"{spec.class_path} does not accept row weights.")
        scaler = StandardScaler().fit(design.matrix[:, 1:])
        matrix, outcome = scaler.transform(design.matrix[indices, 1:]), dataset.outcome[indices]
        has_probabilities = hasattr(classifier, "predict_proba")
        if spec.grid and not self.tuning:
            classifier = GridSearchCV(
                classifier,
                spec.grid,
                scoring="neg_log_loss" if has_probabilities else "roc_auc",
                cv=PredefinedSplit(assign_folds(dataset.rows, self.spec.folds, self.seed)[indices]),
                error_score="raise",
            )
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                classifier.fit(matrix, outcome.astype(int), **weight_argument)
        except (TypeError, ValueError) as error:
            # Only a parameter error is known not to quote the data.
            is_parameter_error = type(error).__name__ == "InvalidParameterError"
            detail = error if is_parameter_error else "Check its `parameters` and `grid`."
            raise CrcriskError(f"{spec.class_path} could not be fitted. {detail}") from None
        self.best_parameters_: dict[str, Any] = getattr(
            classifier, "best_params_", self.tuning or {}
        )
        member = getattr(classifier, "best_estimator_", classifier)
        control_weight = dataset.control_weight if hasattr(member, "predict_proba") else np.nan
        self.predictor_ = ClassifierPredictor(
            design.inputs, tuple(design.columns), [member], control_weight, scaler
        )


@dataclass(eq=False)
class BoostingEstimator(ClassifierEstimator):
    """An average of boosted trees over folds, each of which stops the trees fitted to the others.

    The prediction of `base` is a monotone feature. With few cases, trees that had to relearn its
    smooth effects would score below it even where they found further structure.
    """

    base: Predictor | None = None

    def _fit_design(self, design: DesignMatrix) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        dataset = design.dataset
        first = [self.base.predict(dataset.rows)] if self.base else []
        matrix, outcome = np.column_stack([*first, design.matrix[:, 1:]]), dataset.outcome
        folds = assign_folds(dataset.rows, _BOOSTING_FOLDS, self.seed)
        weights, rng = dataset.weights, np.random.default_rng(self.seed)
        fraction = min(1, _MAX_CONTROLS_PER_CASE * outcome.sum() / (1 - outcome).sum())
        constraints = [1] * len(first) + [0] * len(design.columns)
        members = []
        for fold in range(_BOOSTING_FOLDS):
            sampled = (outcome == 1) | (rng.random(len(outcome)) < fraction)
            sampled &= weights is None or weights > 0
            training, validation = sampled & (folds != fold), sampled & (folds == fold)
            if len(np.unique(outcome[training])) == len(np.unique(outcome[validation])) == 2:
                trees = HistGradientBoostingClassifier(
                    monotonic_cst=constraints, **_BOOSTING_PARAMETERS
                )
                trees.fit(
                    matrix[training],
                    outcome[training],
                    None if weights is None else weights[training],
                    X_val=matrix[validation],
                    y_val=outcome[validation],
                    sample_weight_val=None if weights is None else weights[validation],
                )
                members.append(trees)
        self.best_parameters_ = {}
        control_weight = dataset.control_weight / fraction
        self.predictor_ = ClassifierPredictor(
            design.inputs, tuple(design.columns), members, control_weight, base=self.base
        )


def build_classifier(spec: ClassifierSpec, seed: int) -> Any:
    """Instantiate `spec`. Only a classifier class in a public scikit-learn module is called."""
    module_name, _, class_name = spec.class_path.rpartition(".")
    try:
        module = import_module(module_name)
    except ImportError:
        raise CrcriskError(
            f"`class` names the module '{module_name}', which does not exist."
        ) from None
    classes = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and {ClassifierMixin, BaseEstimator} <= set(value.__mro__)
    }
    if class_name not in classes:
        hint = suggest_name(class_name, classes)
        raise CrcriskError(f"`class` names {spec.class_path}, which is not a classifier.{hint}")
    parameters = {
        name: build_classifier(ClassifierSpec.model_validate(value), seed)
        if isinstance(value, dict) and "class" in value
        else value
        for name, value in spec.parameters.items()
    }
    try:
        classifier = classes[class_name](**parameters)
    except TypeError as error:
        raise CrcriskError(f"`parameters` do not suit {spec.class_path}: {error}") from None
    valid_names = classifier.get_params()
    for name in spec.grid:
        if name not in valid_names:
            hint = suggest_name(name, valid_names)
            raise CrcriskError(f"`grid` names '{name}', which {spec.class_path} lacks.{hint}")
    if valid_names.get("random_state", seed) is None:
        classifier.set_params(random_state=seed)
    return classifier


def _expand_weights(weights: Floats | None, row_count: int) -> tuple[Integers, dict[str, Floats]]:
    """Return row indices and `fit` arguments. Integer weights repeat rows, for any class."""
    indices = np.arange(row_count)
    if weights is None:
        return indices, {}
    if (weights % 1 == 0).all():
        return indices.repeat(weights.astype(int)), {}
    return indices, {"sample_weight": weights}
