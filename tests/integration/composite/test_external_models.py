import json

import numpy as np
import pytest
from scipy.special import expit

from crcrisk.errors import CrcriskError
from crcrisk.stats.adjusted_auc import compute_adjusted_auc
from tests.integration.composite.projects import (
    PRECOMPUTED_SETTINGS,
    create_project,
    simulate_labels_and_scores,
)

EXTERNAL_COMPOSITE = "composite_0123456789abcdef"
VALIDATION_SETTINGS = PRECOMPUTED_SETTINGS | {
    "validate_models": "theirs.json",
    "model": {"sampling": "cohort"},
}


def create_validation_project(root, files, score, settings=VALIDATION_SETTINGS):
    """A model whose composite is `score`, with twice the planted slope of `kl`."""
    root.mkdir(exist_ok=True)
    model = {
        "format_version": 1,
        "link": "logit",
        "intercept": -3,
        "inputs": [
            {"name": "composite", "kind": "number", "score": score},
            {"name": "age", "kind": "number"},
        ],
        "terms": [
            {"input": "composite", "coefficient": 0.8},
            {"input": "age", "centre": 65, "scale": 15, "coefficient": 2},
        ],
    }
    (root / "theirs.json").write_text(json.dumps(model))
    return create_project(root, files, settings)


def test_an_external_model_reads_its_composite_and_is_recalibrated(tmp_path):
    files = simulate_labels_and_scores(4000, 0.35)
    files["scores"][EXTERNAL_COMPOSITE] = external = files["scores"]["kl"]
    query, labels = create_validation_project(tmp_path, files, EXTERNAL_COMPOSITE), files["labels"]
    risks = query("from results.predictions where model = 'theirs'")
    expected = expit(-3 + 0.8 * external + 2 * (labels["age"] - 65) / 15)
    assert risks["risk"].to_numpy() == pytest.approx(expected.to_numpy())
    assert EXTERNAL_COMPOSITE not in set(
        query("from multiscore.library where status = 'kept'").score
    )

    metrics = query("from results.metrics where subgroup = 'all'")
    actual = metrics.set_index(["model", "split", "metric"])
    covariates = np.c_[labels["age"], labels["sex"] == "M", labels["platform"] == "new"]
    assert actual["estimate"]["theirs", "all", "adjusted_auc"] == pytest.approx(
        compute_adjusted_auc(risks["outcome"], external, covariates)
    )
    assert actual["upper"]["theirs", "all", "calibration_slope"] < 0.55
    for metric in ("calibration_slope", "observed_expected"):
        recalibrated = actual.loc["theirs_new_intercept_and_slope", "test", metric]
        assert recalibrated["lower"] < 1 < recalibrated["upper"]
    gain = query("from results.comparisons where comparator = 'theirs'")["estimate"]
    aucs = actual["estimate"][:, "test", "auc"]
    assert gain.item() == pytest.approx(aucs["final"] - aucs["theirs"])


def test_a_separate_selection_cohort_is_no_part_of_the_validation(tmp_path):
    files = simulate_labels_and_scores(600, 0)
    # Too small for a composite, which a listed model does not need.
    files["first"] = files["labels"][:8]
    query = create_validation_project(
        tmp_path, files, "kl", VALIDATION_SETTINGS | {"selection_cohort": "first.csv"}
    )
    assert query("from multiscore.composite").empty
    assert len(query("from results.predictions where model = 'theirs'")) == 592


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (None, "every project selects its own"),
        ("kll", "needs the score 'kll'.*Did you mean 'kl'"),
        (
            EXTERNAL_COMPOSITE,
            "Put the multiscore_composite.txt.gz of the same run in its directory",
        ),
    ],
)
def test_a_missing_score_of_an_external_model_is_an_error(tmp_path, score, message):
    with pytest.raises(CrcriskError, match=message):
        create_validation_project(tmp_path, simulate_labels_and_scores(60, 0), score)(
            "from results.metrics"
        )
