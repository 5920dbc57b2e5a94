import math

import pytest

import crcrisk
from crcrisk import CrcriskError
from tests.integration.composite.projects import (
    PRECOMPUTED_SETTINGS,
    create_project,
    simulate_labels_and_scores,
)
from tests.projects import build_project


def find_status(explanation, study):
    return next(status for status in explanation.studies if status.study == study)


def read_training_predictions(project, study):
    query = "from results.predictions where study = ? and model = 'final' and split = 'train' order by all"
    return crcrisk.sql(query, project, parameters=[study])


def test_symptom_that_set_no_index_date_is_explained(small_project):
    status = find_status(crcrisk.explain("9100005", small_project), "symptomatic")
    assert (status.status, str(status.reasons[0].record_date)) == ("no_symptom", "2001-05-01")
    assert "after recruitment" in status.reasons[0].description


def test_case_has_an_index_date_and_a_labelled_outcome(small_project, invoke_command):
    explanation = crcrisk.explain(9100001, small_project)
    reasons = find_status(explanation, "symptomatic").reasons
    assert [(r.name, str(r.record_date)) for r in reasons] == [
        ("index date", "2010-01-01"),
        ("outcome", "2010-06-01"),
    ]
    output = invoke_command("explain", "9100001", project=small_project)
    assert (
        "outcome: 2010-06-01. Colorectal cancer.\n      colorectal_cancer  registry icd10 C187"
        in output
    )
    assert output == f"{explanation!r}\n"


def test_unknown_id_is_an_error(small_project):
    with pytest.raises(CrcriskError, match="Nobody"):
        crcrisk.explain("1' or '1' = '1", small_project)


def test_exclusion_has_the_date_of_its_record(released_project):
    query = "select min(person_id) from symptomatic.eligibility where status = 'prior_crc'"
    explanation = crcrisk.explain(crcrisk.sql(query, released_project).iloc[0, 0], released_project)
    record_date = next(
        r.record_date
        for r in find_status(explanation, "symptomatic").reasons
        if r.name == "prior_crc"
    )
    assert "colorectal_cancer" in [
        event.label for event in explanation.timeline if event.event_date == record_date
    ]


@pytest.mark.parametrize(
    ("study", "variable"), [("symptomatic", "rectal_bleeding"), ("multiscore", "composite")]
)
def test_contributions_sum_to_the_stored_prediction(released_project, study, variable):
    expected = read_training_predictions(released_project, study).iloc[0]
    explanation = crcrisk.explain(expected["person_id"], released_project)
    risk = find_status(explanation, study).risk
    assert risk.in_training
    assert risk.risk == pytest.approx(expected["risk"])
    odds = (
        risk.average_risk
        / (1 - risk.average_risk)
        * math.exp(sum(item.log_odds for item in risk.contributions))
    )
    assert odds / (1 + odds) == pytest.approx(risk.risk)
    assert variable in [item.variable for item in risk.contributions]
    assert "Times the odds" in repr(explanation)


def test_case_control_model_gives_contributions_and_no_risk(tmp_path):
    create_project(tmp_path, simulate_labels_and_scores(600, 0.5), PRECOMPUTED_SETTINGS)
    build_project(tmp_path)
    explanation = crcrisk.explain("p00001", tmp_path)
    risk = find_status(explanation, "multiscore").risk
    assert risk.risk is None
    assert {"composite", "age"} < {item.variable for item in risk.contributions}
    assert "times the odds at the cohort's average" in repr(explanation)
