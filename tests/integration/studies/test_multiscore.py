import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from crcrisk.errors import CrcriskError
from crcrisk.stats.adjusted_auc import compute_adjusted_auc
from tests.integration.composite.projects import (
    PRECOMPUTED_SETTINGS,
    create_project,
    simulate_labels_and_scores,
)

# Reading one task's table builds only that task, and not every study's whole analysis.
GAINS = "from multiscore_analysis.evaluate_adjusted_auc where record = 'comparisons'"
NOTES = "from multiscore_analysis.summary where record = 'notes'"


@pytest.fixture(scope="module")
def with_signal(tmp_path_factory):
    return create_project(
        tmp_path_factory.mktemp("signal"),
        simulate_labels_and_scores(8000, 0.35),
        PRECOMPUTED_SETTINGS,
    )


def test_a_true_signal_is_found(with_signal):
    gains = with_signal(GAINS)
    assert dict(zip(gains["model"], gains["comparator"], strict=True)) == {
        "known_loci_composite": "known_loci",
        "genome_wide_composite": "genome_wide",
        "final": "both_scores",
    }
    assert (gains["lower"] > 0.005).all()
    assert (gains["p_value"] < 0.05).all()
    effects = with_signal("select score, log_odds_per_sd from multiscore.weights")
    largest = effects.loc[effects["log_odds_per_sd"].abs().nlargest(4).index, "score"]
    assert set(largest) < {f"s{j}" for j in range(6)}


def test_without_a_signal_the_composite_gains_nothing(tmp_path):
    gains = create_project(tmp_path, simulate_labels_and_scores(8000, 0), PRECOMPUTED_SETTINGS)(
        GAINS
    )
    assert len(gains) == 3
    assert (gains["lower"] <= 0).all()
    assert (gains["estimate"] < 0.005).all()


def test_the_paper_method_is_fitted_on_estimation_rows_and_frozen_for_validation(with_signal):
    rows = with_signal("from multiscore.cohort join multiscore.composite using (person_id)")
    selection, training, test = (
        rows[rows["study_group"] == group] for group in ("selection", "estimation", "validation")
    )
    assert [len(selection), len(training), len(test)] == pytest.approx([4000, 2000, 2000], abs=3)
    assert selection["composite"].mean() == pytest.approx(0, abs=1e-9)
    assert selection["composite"].std(ddof=0) == pytest.approx(1)
    scores = ["known_loci", "genome_wide", "composite"]
    formula = " + ".join([*scores, "age", "sex", "platform"])
    slopes = smf.logit(f"outcome ~ {formula}", training).fit(disp=0).params[scores]
    actual = with_signal("from results.coefficients where model = 'paper_method'")
    per_sd = np.exp(slopes * training[scores].std())
    assert list(actual.set_index("term")["odds_ratio"][scores]) == pytest.approx(list(per_sd))
    covariates = np.c_[test["age"], test["sex"] == "male", test["platform"] == "new"]
    metrics = with_signal("from results.metrics where metric = 'adjusted_auc'")
    assert metrics.set_index("model")["estimate"]["paper_method"] == pytest.approx(
        compute_adjusted_auc(test["outcome"], test[scores] @ slopes, covariates)
    )
    subgroups = "all", "sex=female", "sex=male", "endpoint=cancer"
    counts = metrics.query("model != 'paper_method'")["subgroup"].value_counts()
    assert counts.to_dict() == dict.fromkeys(subgroups, 7)


def test_the_cancer_model_is_fitted_on_everyone_outside_the_selection_group(with_signal):
    rows = with_signal("from multiscore.cohort join multiscore.composite using (person_id)")
    rows = rows.query("study_group != 'selection'").dropna(subset="cancer_outcome")
    formula = "cancer_outcome ~ known_loci + genome_wide + composite + age + sex + platform"
    fit = smf.logit(formula, rows.astype({"cancer_outcome": float})).fit(disp=0)
    shrinkage = 1 - fit.df_model / fit.llr
    terms = with_signal("from results.coefficients where model = 'final_cancer'").set_index("term")
    assert terms["n"]["age"] == len(rows)
    assert terms["estimate"]["age"] == pytest.approx(shrinkage * fit.params["age"])
    groups = set(with_signal("select subgroup from results.characteristics")["subgroup"])
    assert {"endpoint=cancer", "endpoint=adenoma"} < groups


def test_validation_outcomes_and_the_order_of_rows_leave_the_composite_as_it_is(tmp_path):
    files = simulate_labels_and_scores(1500, 0.5)
    files["first"] = files["labels"][:800]
    settings = PRECOMPUTED_SETTINGS | {"selection_cohort": "first.csv"}
    weights = create_project(tmp_path / "a", files, settings)("from multiscore.weights")
    files["labels"] = files["labels"][800:].assign(advanced_adenoma=lambda rows: 1 - rows["cancer"])
    reversed_files = {name: frame[::-1] for name, frame in files.items()}
    assert len(weights)
    assert create_project(tmp_path / "b", reversed_files, settings)(
        "from multiscore.weights"
    ).equals(weights)


def test_two_cohorts_share_no_person_and_no_relative(tmp_path):
    files = simulate_labels_and_scores(400, 0.5)
    labels = files["labels"].assign(family_id=[None] * 300 + [f"f{n // 4}" for n in range(100)])
    files |= {"first": labels[:150], "labels": labels[140:]}
    files["kin"] = pd.DataFrame({"ID1": ["p00000"], "ID2": ["p00300"], "Kinship": [0.25]})
    settings = PRECOMPUTED_SETTINGS | {"selection_cohort": "first.csv"}
    query = create_project(tmp_path, files, settings, genetics={"relatedness": "kin.csv"})
    excluded = query("from multiscore.eligibility where status = 'related_to_selection'")
    assert list(excluded["person_id"]) == ["p00300", "p00301", "p00302", "p00303"]
    cohort = query("from multiscore.cohort")
    assert ((cohort["study_group"] == "selection") == (cohort["person_id"] < "p00150")).all()
    assert cohort.groupby("family_id")["study_group"].nunique().max() == 1
    assert cohort["family_id"].value_counts().max() == 4


def test_absent_dates_and_centres_are_reported(with_signal):
    notes = " ".join(with_signal("from results.notes")["note"])
    assert "nothing is given by period" in notes
    assert "no two known values of `centre`" in notes
    assert not with_signal("from results.metrics")["subgroup"].str.match("period").any()


def test_withresample_people_reach_no_table(tmp_path):
    files = simulate_labels_and_scores(60, 0) | {"left": pd.DataFrame({"person_id": ["p00003"]})}
    query = create_project(tmp_path, files, PRECOMPUTED_SETTINGS, withdrawals="left.csv")
    for table in ("records.people", "multiscore.labels", "multiscore.ready_scores"):
        assert "p00003" not in set(query(f"from {table}")["person_id"])


def test_too_few_cases_give_a_cohort_and_a_reason(tmp_path):
    query = create_project(tmp_path, simulate_labels_and_scores(30, 0), PRECOMPUTED_SETTINGS)
    assert len(query("from multiscore.cohort")) == 30
    assert "no_model" in set(query(NOTES)["topic"])


def test_the_final_model_is_evaluated_by_subgroup_and_against_trees(with_signal):
    aucs = with_signal("from results.metrics where metric = 'auc' and split = 'test'")
    assert {"sex=male", "age=60-69"} < set(aucs["subgroup"][aucs["model"] == "final"])
    assert "gradient_boosting" in set(aucs["model"])
    assert "only_cancers" not in set(with_signal("from results.notes")["topic"])


@pytest.mark.parametrize("source", ["gp", "registry"])
def test_outcomes_from_records_need_more_than_gp_records_and_are_called_cancers(tmp_path, source):
    files = simulate_labels_and_scores(1200, 0.5)
    labels = files.pop("labels")
    people = labels[["person_id", "sex"]].assign(birth_date=labels["age"].map("19{}-01-01".format))
    events = labels[["person_id"]][labels["cancer"] == 1].assign(
        event_date="2019-06-01", source=source, system="icd10", code="C187"
    )
    settings = {name: value for name, value in PRECOMPUTED_SETTINGS.items() if name != "labels"}
    tables = {"people": "people.csv", "events": "events.csv"}
    query = create_project(
        tmp_path, files | {"people": people, "events": events}, settings, tables=tables
    )
    topics = set(query(NOTES)["topic"])
    assert "only_cancers" in topics
    assert ("no_model" in topics) == (source == "gp")
    for table in ("multiscore.weights", "multiscore_analysis.fit_final where record = 'models'"):
        assert query(f"from {table}").empty == (source == "gp")


def test_without_colorectal_scores_the_comparison_is_with_the_confounders(tmp_path):
    settings = {"labels": "labels.csv", "ready_scores": "scores.csv", "model": {"estimator": "E"}}
    (gain,) = create_project(tmp_path, simulate_labels_and_scores(2000, 0.5), settings)(
        GAINS
    ).itertuples()
    assert (gain.model, gain.comparator) == ("final", "confounders")
    assert gain.lower > 0.05


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (
            lambda rows: rows.drop(columns="cancer").rename(columns={"advanced_adenoma": "y"}),
            {},
            "no column named outcome",
        ),
        (lambda rows: rows.assign(outcome=0), {}, "says no, beside a cancer"),
        (lambda rows: rows.assign(age=1950), {}, "not an age"),
        (lambda rows: pd.concat([rows, rows[:1]]), {}, "line 62, column 'person_id'"),
        (lambda rows: rows.assign(person_id="x" + rows["person_id"]), {}, "none of its ids"),
        (lambda rows: rows, {"known_loci_score": "kll"}, "Did you mean 'kl'"),
    ],
)
def test_bad_labels_and_settings_are_named(tmp_path, change, settings, message):
    files = simulate_labels_and_scores(60, 0)
    query = create_project(
        tmp_path, files | {"labels": change(files["labels"])}, PRECOMPUTED_SETTINGS | settings
    )
    with pytest.raises(CrcriskError, match=message):
        query("from multiscore.cohort")
