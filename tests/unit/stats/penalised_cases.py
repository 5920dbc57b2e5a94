"""glmnet's cases as arrays, and the conditions that any elastic-net solution must meet."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.unit.stats.reference_cases import encode_dummies, load_cases


def load_penalised_cases(shared_data, method, required_field=None):
    for case, data in load_cases(shared_data, method, required_field):
        data = data.dropna()
        if case.get("rows", "").startswith("fold <= 2"):
            data = data[data["fold"] <= 2]
        columns = pd.concat([encode_dummies(data, name) for name in data], axis=1)
        yield case, columns[case["columns"]].to_numpy(float), data[case["outcome"]].to_numpy(), data


def compute_optimality_violation(x, y, intercept, slopes, alpha, penalty, factors):
    """Return the maximum violation on the standardised scale, from the objective's definition."""
    residuals = y - expit(intercept + x @ slopes)
    varies = np.ptp(x, axis=0) > 0
    assert not slopes[~varies].any()
    strength = (penalty * factors * len(factors) / (factors.sum() or 1))[varies]
    x, slopes = x[:, varies], slopes[varies] * x[:, varies].std(axis=0)
    score = residuals @ ((x - x.mean(axis=0)) / x.std(axis=0)) / len(y)
    score -= strength * (1 - alpha) * slopes
    slack = np.where(
        slopes == 0,
        np.abs(score) - strength * alpha,
        np.abs(score - strength * alpha * np.sign(slopes)),
    )
    return max(abs(residuals.mean()), slack.max(initial=0))
