import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.metrics import roc_auc_score

from tests.integration.composite.projects import (
    PRECOMPUTED_SETTINGS,
    create_project,
    simulate_labels_and_scores,
)

FORMULA = "outcome ~ known_loci + genome_wide + composite + age + sex + platform"
ROWS = "from multiscore.cohort join multiscore.composite using (person_id)"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The scores say nothing of those recruited last, and the north has extra cases."""
    files, random = simulate_labels_and_scores(4800, 0.5), np.random.default_rng(2)
    labels, scores = files["labels"], files["scores"]
    files["people"] = labels[["person_id", "sex"]].assign(
        birth_date="1950-01-01",
        recruited_on=random.choice(["2006-05-01", "2009-12-31", "2010-01-01"], len(labels)),
        centre=random.choice(["north", "south", "east", "west"], len(labels)),
    )
    late = files["people"]["recruited_on"] == "2010-01-01"
    scores.loc[late, scores.columns[1:]] = random.permutation(scores[late].iloc[:, 1:])
    raised = (files["people"]["centre"] == "north") & (random.random(len(labels)) < 0.3)
    labels.loc[raised, "cancer"] = 1
    settings = PRECOMPUTED_SETTINGS | {
        "model": {"sampling": "cohort"},
        "models": {"paper_method": {"group": "centre"}},
    }
    root = tmp_path_factory.mktemp("centres")
    return create_project(root, files, settings, tables={"people": "people.csv"})


def read_metrics(query, task, metric, split):
    rows = query(
        f"from multiscore_analysis.{task} "
        f"where record = 'metrics' and model = 'paper_method' and split = '{split}'"
    )
    return rows[rows["metric"] == metric].set_index("subgroup")


def test_each_period_of_recruitment_is_measured_in_the_validation_group(study):
    rows, aucs = study(ROWS), read_metrics(study, "evaluate_subgroups", "auc", "test")
    fit = smf.logit(FORMULA, rows[rows["study_group"] == "estimation"]).fit(disp=0)
    late = rows[(rows["study_group"] == "validation") & (rows["recruited_on"] >= "2010")]
    assert aucs["estimate"]["period=2010-2014"] == pytest.approx(
        roc_auc_score(late["outcome"], fit.predict(late))
    )
    assert aucs["estimate"]["period=2010-2014"] < aucs["lower"]["period=2005-2009"]


def test_a_centre_is_scored_without_its_own_rows_and_without_the_selection_group(study):
    rows = study(ROWS).query("study_group != 'selection'")
    north = rows[rows["centre"] == "north"]
    others = rows[(rows["centre"] != "north") & (rows["study_group"] == "estimation")]
    risks = smf.logit(FORMULA, others).fit(disp=0).predict(north)
    ratios = read_metrics(
        study, "resample_paper_method_groups", "observed_expected", "centre_left_out"
    )
    assert ratios["estimate"]["centre=north"] == pytest.approx(north["outcome"].sum() / risks.sum())
    assert ratios["lower"]["centre=north"] > 1.3
    assert ratios["n"].sum() == len(rows)


def test_optimism_agrees_with_a_plain_bootstrap_of_the_estimation_group(tmp_path):
    query = create_project(
        tmp_path,
        simulate_labels_and_scores(500, 0.5),
        PRECOMPUTED_SETTINGS | {"model": {"optimism_resamples": 400}},
    )
    rows = query(ROWS).query("study_group == 'estimation'")
    differences = []
    for seed in range(200):
        resample = rows.sample(frac=1, replace=True, random_state=seed)
        fit = smf.logit(FORMULA, resample).fit(disp=0)
        aucs = [roc_auc_score(part["outcome"], fit.predict(part)) for part in (resample, rows)]
        differences.append(aucs[0] - aucs[1])
    task = "resample_paper_method_bootstrap"
    optimism, corrected, slope = (
        read_metrics(query, task, metric, "train")["estimate"].item()
        for metric in ("auc_optimism", "corrected_auc", "corrected_calibration_slope")
    )
    apparent = roc_auc_score(rows["outcome"], smf.logit(FORMULA, rows).fit(disp=0).predict(rows))
    assert optimism == pytest.approx(np.mean(differences), abs=3 * pd.Series(differences).sem())
    assert optimism > 0.01
    assert corrected == pytest.approx(apparent - optimism)
    assert 0.5 < slope < 0.95
    assert query(f"from multiscore_analysis.{task} where record = 'selection'").empty
