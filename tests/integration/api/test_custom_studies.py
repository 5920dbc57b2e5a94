"""The commands on a user's own studies: one with a binary outcome, and one with a time to event."""

import numpy as np
import pandas as pd
import pytest

import crcrisk
from crcrisk.cli.summary import print_summary
from tests.projects import build_project, replace_in_file, write_files

FILES = {
    "sql/gout/cohort.sql": "select person_id, has_gout, age from sources.clinic",
    "sql/gout/study.toml": """
        title = "Gout in the clinic"
        outcome = { label = "gout", column = "has_gout" }
        model = { optimism_resamples = 0, folds = 2 }
        models.final.formula = "age"
    """,
    "sql/falls/candidates.sql": "select person_id, date '2020-01-01' as index_date, days, ending from sources.clinic",
    "sql/falls/exclusions/10_too_young.sql": """\
        -- People below the minimum age.
        select person_id from sources.clinic cross join settings.falls where age < minimum_age
    """,
    "sql/falls/features.sql": "select person_id, age from sources.clinic",
    "sql/falls/study.toml": """
        title = "First fall"
        outcome = { label = "a fall", time = "days", event = "ending", horizons = [180, 365] }
        parameters.minimum_age = 45
        model = { optimism_resamples = 0, folds = 2 }
        models.final.formula = "age"
    """,
    "tests/falls.toml": '''
        [settings.falls]
        minimum_age = 60
        [given]
        "sources.clinic" = """
        person_id | age | days | ending | has_gout
        young     | 59  | 10   | 1      | 0
        fell      | 60  | 10   | 1      | 0
        died      | 70  | 10   | 2      | 0
        """
        [expect]
        "falls.eligibility" = """
        person_id | status
        young     | too_young
        fell      | case
        died      | control
        """
    ''',
}


@pytest.fixture(scope="module")
def clinic():
    generator = np.random.default_rng(1)
    age = generator.integers(40, 80, 400)
    columns = {
        "person_id": [f"p{index}" for index in range(400)],
        "age": age,
        "has_gout": (generator.random(400) < (age - 35) / 80).astype(int),
        "days": 1 + generator.exponential(600 * np.exp((60 - age) / 20)).astype(int),
        "ending": generator.choice([0, 1, 2], 400, p=[0.3, 0.5, 0.2]),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def project(tmp_path_factory, clinic):
    """Two releases: `minimum_age` is 45 in the first, and 50 in the second."""
    root = tmp_path_factory.mktemp("custom")
    write_files(root, FILES | {"clinic.csv": clinic.to_csv(index=False)})
    crcrisk.init(root, settings={"sources": {"clinic": {"files": "clinic.csv"}}})
    build_project(root)
    replace_in_file(root / "crcrisk.toml", "# minimum_age = 45", "minimum_age = 50")
    build_project(root)
    return root


def test_diff_counts_moves_in_a_custom_study(project, clinic):
    result = crcrisk.diff(project=project)
    assert {"input": "setting: falls.minimum_age", "change": "45 -> 50"} in result.inputs
    names = [row["name"] for row in result.estimates]
    assert {"test auc at 180", "test auc at 365", "coefficient age"} <= set(names)
    assert len(set(names)) == len(names)
    assert result.count_left("falls") == clinic["age"].between(45, 49).sum()
    assert (
        {move["study"] for move in result.moves}
        == {row["study"] for row in result.estimates}
        == {"falls"}
    )


def test_explain_uses_each_study_outcome_and_scale(project, clinic):
    person = clinic.query("age > 70 and ending == 1 and has_gout == 1").iloc[0]
    explanation = crcrisk.explain(person["person_id"], project)
    statuses = {status.study: status for status in explanation.studies}
    fall_date = pd.Timestamp("2020-01-01") + pd.Timedelta(days=person["days"])
    assert f"outcome: {fall_date:%F}. A fall." in repr(explanation)
    assert "outcome: Gout." in repr(explanation)
    assert "within 365 days" in repr(explanation)
    assert "Times the hazard" in statuses["falls"].risk.format_text()
    query = "select study, risk from results.predictions where person_id = ? and model = 'final' and split = 'train' and horizon is distinct from 180"
    expected = dict(crcrisk.sql(query, project, parameters=[person["person_id"]]).to_numpy())
    assert {study: status.risk.risk for study, status in statuses.items()} == pytest.approx(
        expected
    )


def test_explain_describes_a_custom_exclusion(project, clinic):
    explanation = crcrisk.explain(clinic.query("age < 45")["person_id"].iloc[0], project)
    assert "too_young: People below the minimum age." in repr(explanation)


def test_summary_shows_each_study_under_its_title(project, clinic, capsys):
    print_summary(project)
    output = capsys.readouterr().out
    assert "== The gout study: Gout in the clinic ==" in output
    assert f"{clinic['has_gout'].sum()} cases among 400 people" in output
    assert f"{len(clinic.query('age >= 50 and ending == 1'))} cases among" in output
    assert "Hazard ratio" in output
    assert "at 180 days, cross-validated on" in output


def test_lineage_reaches_the_custom_source(project):
    assert crcrisk.lineage("gout.cohort.age", project).files == ["clinic.csv"]


def test_case_runs_without_the_source_files(project, tmp_path):
    write_files(tmp_path, FILES | {"crcrisk.toml": (project / "crcrisk.toml").read_text()})
    write_files(
        tmp_path,
        {"tests/typo.toml": FILES["tests/falls.toml"].replace("settings.falls", "settings.fals")},
    )
    valid, misspelt = crcrisk.test(tmp_path)
    assert valid.differences == []
    assert "Did you mean 'falls'" in misspelt.differences[0]
