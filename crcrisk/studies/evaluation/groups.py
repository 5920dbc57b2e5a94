"""Performance within subgroups, and pooled over groups such as centres."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.special import expit, logit

from crcrisk.stats.inference import Z_95, Estimate, Flags, Floats
from crcrisk.stats.pooling import pool_random_effects
from crcrisk.studies.evaluation.decisions import evaluate_rule, evaluate_thresholds
from crcrisk.studies.evaluation.performance import (
    compute_auc,
    compute_calibration,
    evaluate_metrics,
)
from crcrisk.studies.evaluation.predictions import Predictions
from crcrisk.studies.results import Records

MISSING, RARE = "missing", "rare levels"
"""The labels of the rows with no value, and with a level too rare to be named."""
_INVERSE_LINKS: dict[str, Callable[[Estimate], Floats]] = {
    "auc": expit,
    "observed_expected": np.exp,
    "calibration_slope": np.asarray,
    "calibration_intercept": np.asarray,
}
"""The pooled metrics, each with its transformation back from the pooling scale."""
_CONTINUITY_CORRECTION = 0.5


def evaluate_subgroups(
    predictions: Predictions, groups: Mapping[str, Flags], thresholds: Sequence[float] = ()
) -> Records:
    """Yield discrimination, calibration, and accuracy at `thresholds`, in each of `groups`."""
    for label, mask in groups.items():
        subgroup = predictions.select_rows(mask, label)
        yield from evaluate_metrics(subgroup)
        if predictions.output_kind == "rule":
            yield from evaluate_rule(subgroup)
        elif predictions.output_kind == "risk":
            yield from evaluate_thresholds(subgroup, "fixed", thresholds)


def pool_groups(groups: Sequence[Predictions], subgroup: str = "pooled") -> Records:
    """Yield a random-effects meta-analysis of each metric that two or more `groups` estimate."""
    effects = [_estimate_effects(group) for group in groups]
    for metric, inverse_link in _INVERSE_LINKS.items():
        indices = [index for index, by_metric in enumerate(effects) if metric in by_metric]
        if len(indices) < 2:
            continue
        result = pool_random_effects(*np.transpose([effects[index][metric] for index in indices]))
        _, lower, upper = inverse_link(result.prediction)
        row = {
            **groups[0].labels,
            "subgroup": subgroup,
            "metric": metric,
            **Estimate(*inverse_link(result.pooled))._asdict(),
            "prediction_lower": lower,
            "prediction_upper": upper,
            "tau2": result.tau2,
            "i2": result.i2,
            "group_count": result.group_count,
            **{key: sum(groups[index].size[key] for index in indices) for key in ("n", "events")},
        }
        yield "pooling", row


def _estimate_effects(group: Predictions) -> dict[str, tuple[float, float]]:
    """Return each metric's estimate and standard error on its pooling scale, where defined."""
    auc, metrics = compute_auc(group), compute_calibration(group)
    effects = {}
    if 0 < auc.estimate < 1:
        # The limits are clipped to [0, 1], so the wider side gives the standard error.
        se = max(auc.upper - auc.estimate, auc.estimate - auc.lower) / Z_95
        effects["auc"] = logit(auc.estimate), se / (auc.estimate * (1 - auc.estimate))
    for metric in metrics.keys() & {"calibration_slope", "calibration_intercept"}:
        estimate, _, upper = metrics[metric]
        effects[metric] = estimate, (upper - estimate) / Z_95
    ratio = metrics.get("observed_expected", Estimate(np.nan))
    if ratio.estimate > 0:
        log_ratio, _, upper = np.log(ratio)
        effects["observed_expected"] = log_ratio, (upper - log_ratio) / Z_95
    elif ratio.estimate == 0 and group.control_weight == 1:
        # Skipping the groups with no event would bias the pooled ratio upward.
        expected = np.nansum(group.values) + _CONTINUITY_CORRECTION
        log_ratio = np.log(_CONTINUITY_CORRECTION / expected)
        effects["observed_expected"] = log_ratio, _CONTINUITY_CORRECTION**-0.5
    return {metric: effect for metric, effect in effects.items() if 0 < effect[1] < np.inf}
