"""Riley's minimum sample size, for a study and as the function behind `crcrisk sample-size`."""

from typing import Any, Literal

import numpy as np

from crcrisk.errors import CrcriskError
from crcrisk.stats.sample_size import SampleSize, plan_development, plan_validation
from crcrisk.stats.survival import OUTCOME
from crcrisk.studies.evaluation.predictions import Predictions, count_events
from crcrisk.studies.results import Records

type Purpose = Literal["development", "validation"]


def evaluate_sample_size(
    predictions: Predictions, parameter_count: int, auc: float | None = None
) -> Records:
    """Yield the minimum sample size for `parameter_count` candidates and the planned `auc`.

    Only the outcomes of `predictions` are read, so the result does not depend on any fit.
    """
    follow_up = predictions.follow_up
    is_case = predictions.outcome == 1 if follow_up is None else follow_up.event == OUTCOME
    metrics: dict[str, float] = {"candidate_parameters": parameter_count}
    if parameter_count and 0 < is_case.sum() < len(is_case):
        outcome: dict[str, Any] = {"prevalence": is_case.mean()}
        if follow_up is not None:
            outcome = {
                "event_rate": is_case.sum() / follow_up.duration.sum(),
                "mean_follow_up": follow_up.duration.mean(),
                "horizon": predictions.horizon,
            }
        size = plan_development(parameter_count, auc=auc, **outcome)
        metrics |= {"minimum_sample_size": size.n, "minimum_events": np.ceil(size.events)}
    labels = predictions.labels | count_events(predictions.outcome)
    for metric, value in metrics.items():
        yield "metrics", labels | {"metric": metric, "estimate": value}


def sample_size(
    purpose: Purpose = "development",
    *,
    parameters: int | None = None,
    prevalence: float | None = None,
    auc: float | None = None,
    cox_snell_r2: float | None = None,
    nagelkerke_r2: float | None = None,
    shrinkage: float | None = None,
    event_rate: float | None = None,
    mean_follow_up: float | None = None,
    horizon: float | None = None,
    threshold: float | None = None,
    observed_expected_width: float | None = None,
    slope_width: float | None = None,
    auc_width: float | None = None,
    net_benefit_width: float | None = None,
) -> SampleSize:
    """Return Riley's minimum sample size for developing or validating a prediction model.

    Args:
        purpose: `development` needs `parameters`, and either `prevalence` or the three
            time-to-event arguments. `validation` needs `prevalence` and `auc`.
        parameters: Candidate parameters, with dummy and spline terms but no intercept.
        prevalence: The expected fraction with a binary outcome.
        auc: The anticipated AUC.
        cox_snell_r2: For development, in place of `auc`.
        nagelkerke_r2: For development, in place of `auc`. With none of the three, 0.15.
        shrinkage: For development, the minimum expected calibration slope; 0.9 by default.
        event_rate: For time to event, the outcomes per unit of person-time.
        mean_follow_up: For time to event, in the same unit.
        horizon: For time to event, the time at which risk is predicted.
        threshold: For validation, a risk at which net benefit must also be precise.
        observed_expected_width: For validation, the target width of the 95% interval of observed
            over expected; 0.2 by default.
        slope_width: The same for the calibration slope; 0.2 by default.
        auc_width: The same for the AUC; 0.1 by default.
        net_benefit_width: The same for net benefit divided by prevalence; 0.2 by default.

    Returns:
        A result with `n`, `events`, and `criteria`, the size that each criterion requires.
    """
    arguments: dict[str, dict[str, Any]] = {
        "development": {
            "parameters": parameters,
            "cox_snell_r2": cox_snell_r2,
            "nagelkerke_r2": nagelkerke_r2,
            "shrinkage": shrinkage,
            "event_rate": event_rate,
            "mean_follow_up": mean_follow_up,
            "horizon": horizon,
        },
        "validation": {
            "threshold": threshold,
            "observed_expected_width": observed_expected_width,
            "slope_width": slope_width,
            "auc_width": auc_width,
            "net_benefit_width": net_benefit_width,
        },
    }
    if purpose not in arguments:
        raise CrcriskError(f"`purpose` must be development or validation, got {purpose!r}.")
    options: dict[str, Any] = {}
    for owner, values in arguments.items():
        supplied = {name: value for name, value in values.items() if value is not None}
        if supplied and owner != purpose:
            raise CrcriskError(f"`{next(iter(supplied))}` applies to {owner}, not to {purpose}.")
        options |= supplied
    if purpose == "validation":
        if prevalence is None or auc is None:
            raise CrcriskError("A validation sample size needs `prevalence` and `auc`.")
        return plan_validation(prevalence, auc, **options)
    if parameters is None:
        raise CrcriskError("A development sample size needs `parameters`.")
    return plan_development(options.pop("parameters"), prevalence, auc=auc, **options)
