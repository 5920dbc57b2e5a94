import numpy as np
from scipy.special import expit, ndtr

from crcrisk.studies.evaluation.performance import compute_auc, compute_calibration
from crcrisk.studies.evaluation.predictions import Predictions


def test_95_percent_limits_cover_the_truth_about_that_often():
    truth = {"auc": ndtr(0.5**0.5), "calibration_slope": 1, "observed_expected": 1}
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        # Unit normals one apart, for which these risks are exact.
        y = rng.random(800) < 0.1
        risks = expit(rng.normal(y) - 0.5 - np.log(9))
        predictions = Predictions("true", "risk", "test", y.astype(float), risks)
        actual = {"auc": compute_auc(predictions), **compute_calibration(predictions)}
        covered.append([actual[m].lower <= value <= actual[m].upper for m, value in truth.items()])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.035)
