"""Cross-validation of the elastic net's mixing value and penalty, as in `cv.glmnet`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from crcrisk import progress
from crcrisk.errors import CrcriskError
from crcrisk.parallel import map_in_threads
from crcrisk.stats import elastic_net
from crcrisk.stats.adjusted_auc import compute_adjusted_aucs
from crcrisk.stats.auc import compute_auc
from crcrisk.stats.defaults import ALPHAS, Estimator
from crcrisk.stats.elastic_net import RegularisationPath
from crcrisk.stats.inference import Flags
from crcrisk.stats.penalised_products import Floats

Measure = Literal["adjusted_auc", "auc", "deviance", "mse"]

PENALTIES = 50
MIN_PENALTY_RATIO = 0.005
_MIN_LARGE_SIZE = 500_000
"""The matrix size from which paths, but not the selected model, use looser tolerances."""
_PATH_TOLERANCE, _FOLD_TOLERANCE = 1e-6, 3e-5
"""At its defaults, glmnet stops between about 4e-5 and 1e-4."""
_CLIP = 1e-5
"""glmnet's bound on a probability in the deviance."""
_NOT_CONVERGED = (
    "The elastic net did not converge. Check the predictors for extreme values, and the "
    "unpenalised ones for any that separates the outcome."
)


@dataclass(frozen=True)
class ValidationCurve:
    """The held-out measure along the path of one mixing value."""

    alpha: float
    path: RegularisationPath
    """Fitted to all rows."""
    by_fold: Floats
    mean: Floats
    se: Floats
    converged: Flags
    """Whether the fit converged on all rows and in every fold."""


@dataclass(frozen=True)
class CrossValidationResult:
    curves: list[ValidationCurve]
    best: ValidationCurve
    penalty_index: int
    """The index of the selected penalty in `best`."""
    intercept: float
    coefficients: Floats
    penalised: Flags

    @property
    def penalty(self) -> float:
        return float(self.best.path.penalties[self.penalty_index])

    def build_rows(self) -> list[dict[str, float]]:
        """Return a row for each alpha and penalty. `kept` counts non-zero penalised slopes."""
        rows = []
        for curve in self.curves:
            for index, coefficients in enumerate(curve.path.coefficients):
                is_selected = curve is self.best and index == self.penalty_index
                slopes = self.coefficients if is_selected else coefficients
                row = {
                    "alpha": curve.alpha,
                    "penalty": curve.path.penalties[index],
                    "mean": curve.mean[index],
                    "se": curve.se[index],
                    "kept": np.count_nonzero(slopes[self.penalised]),
                    "converged": curve.converged[index],
                    "chosen": is_selected,
                }
                rows.append(row)
        return rows


def cross_validate(
    x: Floats,
    outcome: ArrayLike,
    folds: ArrayLike,
    penalty_factor: ArrayLike,
    *,
    alphas: Sequence[float] = ALPHAS,
    penalties: ArrayLike | None = None,
    measure: Measure = "adjusted_auc",
    estimator: Estimator = "B",
) -> CrossValidationResult:
    """Select alpha and the penalty by `measure` over `folds`, and fit them to all rows.

    A tie selects the sparser model. The adjusted AUC is that of the penalised columns' linear
    predictor, adjusted for the columns whose `penalty_factor` is 0.
    """
    y, fold = np.asarray(outcome, np.float64), np.asarray(folds)
    factors = np.asarray(penalty_factor, np.float64)
    held_out = fold == np.unique(fold)[:, None]
    alphas = sorted(set(alphas), reverse=True)
    loose_tolerances = np.append(_PATH_TOLERANCE, np.full(len(held_out), _FOLD_TOLERANCE))
    tolerance = loose_tolerances if x.size >= _MIN_LARGE_SIZE else elastic_net.TOLERANCE
    weights = np.vstack([np.ones(len(y)), ~held_out])
    steps = len(alphas) * (PENALTIES if penalties is None else np.size(penalties))
    compute_measure = _build_scorer(measure, estimator, factors == 0)
    curves = []
    with (
        elastic_net.prepare_problem(
            x, y, penalty_factor=factors, weights=weights, tolerance=tolerance
        ) as problem,
        progress.track_progress("Cross-validating", steps) as advance,
    ):
        for alpha in alphas:
            grid = penalties
            if grid is None:
                max_penalty = problem.compute_max_penalty(alpha)
                grid = elastic_net.build_penalty_grid(max_penalty, PENALTIES, MIN_PENALTY_RATIO)
            full_path, *fold_paths = problem.solve_paths(alpha, grid, advance)
            by_fold = map_in_threads(
                lambda pair: compute_measure(_select_rows(x, pair[0]), y[pair[0]], pair[1]),
                zip(held_out, fold_paths, strict=True),
            )
            converged = np.all([path.converged for path in (full_path, *fold_paths)], axis=0)
            curves.append(
                _summarise_folds(alpha, full_path, np.array(list(by_fold)), held_out, converged)
            )
    del problem
    best, index = _find_best_fit(curves, -1 if measure in ("deviance", "mse") else 1)
    with elastic_net.prepare_problem(x, y, penalty_factor=factors) as exact:
        final = exact.refine_solution(best.alpha, best.path, index)
    if not final.converged[0]:
        raise CrcriskError(_NOT_CONVERGED)
    intercept, coefficients = float(final.intercepts[0]), final.coefficients[0]
    return CrossValidationResult(curves[::-1], best, index, intercept, coefficients, factors > 0)


def _select_rows(x: Floats, mask: Flags) -> Floats:
    """Return the rows of `x` in `mask`, keeping its memory order."""
    return x.T.compress(mask, axis=1).T if x.flags.f_contiguous else x[mask]


def _build_scorer(
    measure: Measure, estimator: Estimator, unpenalised: Flags
) -> Callable[[Floats, Floats, RegularisationPath], Floats]:
    def compute_measure(x: Floats, y: Floats, path: RegularisationPath) -> Floats:
        if measure == "adjusted_auc":
            sums = x @ np.where(unpenalised, 0, path.coefficients).T
            return compute_adjusted_aucs(y, sums, x[:, unpenalised], estimator)
        log_odds = path.intercepts + x @ path.coefficients.T
        if measure == "auc":
            return np.array([compute_auc(y, column) for column in log_odds.T])
        class_probability = expit(log_odds * (2 * y - 1)[:, None])
        if measure == "mse":
            return np.asarray(2 * np.square(1 - class_probability).mean(axis=0))
        return np.asarray(-2 * np.log(class_probability.clip(_CLIP, 1 - _CLIP)).mean(axis=0))

    return compute_measure


def _summarise_folds(
    alpha: float, path: RegularisationPath, by_fold: Floats, held_out: Flags, converged: Flags
) -> ValidationCurve:
    defined = ~np.isnan(by_fold).any(axis=1)
    if defined.sum() < 2:
        raise CrcriskError("Too few folds hold both a case and a control. Use fewer folds.")
    values, sizes = by_fold[defined], held_out[defined].sum(axis=1)
    mean = np.average(values, axis=0, weights=sizes)
    variance = np.average(np.square(values - mean), axis=0, weights=sizes) / (len(values) - 1)
    return ValidationCurve(alpha, path, by_fold, mean, np.sqrt(variance), converged)


def _find_best_fit(curves: list[ValidationCurve], sign: int) -> tuple[ValidationCurve, int]:
    """Return the curve and penalty index that maximise `sign` * mean among converged fits."""
    objectives = np.array(
        [np.where(c.converged, (sign * c.mean).round(12), -np.inf) for c in curves]
    )
    if not np.isfinite(objectives.max()):
        raise CrcriskError(_NOT_CONVERGED)
    curve_index, index = map(int, np.unravel_index(objectives.argmax(), objectives.shape))
    return curves[curve_index], index
