import json

import numpy as np
import pytest
from scipy.special import expit, logit, ndtri

from crcrisk.errors import CrcriskError
from crcrisk.stats.sample_size import plan_development, plan_validation

KEYWORDS = {"csrsquared": "cox_snell_r2", "nagrsquared": "nagelkerke_r2", "cstatistic": "auc"}


def test_development_sizes_match_pmsampsize(shared_data):
    for case in json.loads((shared_data / "stats" / "sample_size.json").read_text())["cases"]:
        inputs = {KEYWORDS.get(name, name): value for name, value in case["input"].items()}
        parameter_count, prevalence = inputs.pop("parameters"), inputs.pop("prevalence")
        keys = "n_criterion_1", "n_criterion_2", "n_criterion_3", "n", "events"
        expected = [case["expected"][key] for key in keys]
        # pmsampsize rounds a converted R2, and derives it from an AUC by simulation.
        rounded = {
            "cox_snell_r2": case["expected"]["r2_cox_snell"],
            "shrinkage": inputs.get("shrinkage", 0.9),
        }
        for options, tolerance in ((rounded, case["tolerance"].get("rel", 1e-12)), (inputs, 0.02)):
            size = plan_development(parameter_count, prevalence, **options)
            actual = [*size.criteria.values(), size.n, size.events]
            assert actual == pytest.approx(expected, rel=tolerance)


def test_the_examples_of_the_pmsampsize_manual():
    assert plan_development(24, 0.174, cox_snell_r2=0.288).n == 662
    size = plan_development(
        30, cox_snell_r2=0.051, event_rate=0.065, mean_follow_up=2.07, horizon=2
    )
    assert (size.n, size.criteria["optimism"]) == (5143, 1039)


def test_an_auc_is_converted_by_exact_integration():
    assert plan_development(10, 0.12, auc=0.68).n == 1992


def test_validation_sizes_give_the_target_widths():
    prevalence, auc = 0.1, 0.7
    criteria = plan_validation(prevalence, auc, threshold=0.1).criteria
    separation, rng = np.sqrt(2) * ndtri(auc), np.random.default_rng(0)
    is_case = rng.random(400_000) < prevalence
    log_odds = logit(prevalence) + separation * (rng.normal(separation * (is_case - 0.5)))
    design = np.column_stack([np.ones(len(is_case)), log_odds])
    information = (design.T * expit(log_odds) * expit(-log_odds)) @ design / len(design)
    gains = (expit(log_odds) >= 0.1) * np.where(is_case, 1, -1 / 9)
    variances = {
        "observed_expected": (1 - prevalence) / prevalence,
        "calibration_slope": np.linalg.inv(information)[1, 1],
        "net_benefit": (gains - gains.mean() * is_case / prevalence).var() / prevalence**2,
    }
    for name, variance in variances.items():
        assert 2 * 1.96 * np.sqrt(variance / criteria[name]) == pytest.approx(0.2, rel=0.02)
    assert criteria["auc"] == pytest.approx(1154, abs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prevalence": 0}, "`prevalence` must be above 0 and below 1, got 0"),
        ({"prevalence": 12}, "Write 12% as 0.12"),
        ({"prevalence": 0.1, "cox_snell_r2": 0}, "`cox_snell_r2`.*prevalence"),
        ({"prevalence": 0.1, "cox_snell_r2": 0.5}, "below 0.478 at this prevalence"),
        ({"prevalence": 0.1, "auc": 0.5}, "`auc` must be above 0.5"),
        ({"prevalence": 0.1, "auc": 0.7, "cox_snell_r2": 0.1}, "only one of"),
        ({"event_rate": 0.1}, "all of `event_rate`"),
    ],
)
def test_impossible_inputs_are_rejected(options, message):
    with pytest.raises(CrcriskError, match=message):
        plan_development(5, **options)
