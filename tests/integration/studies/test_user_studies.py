"""Users' studies, each a directory of SQL and one TOML file, from tables to the export."""

import numpy as np
import pandas as pd
import pytest

import crcrisk
from crcrisk.errors import CrcriskError
from crcrisk.project.project import Project

PERSON_COUNT = 3000
FILES = {
    "codelists/lung_cancer.csv": "system,code,term\nicd10,C34,Lung cancer\n",
    "early_onset/cohort.sql": """
        select p.person_id, p.sex, p.bmi, c.person_id is not null as outcome
        from records.people as p
        cross join settings.early_onset as s
        left join phenotypes.colorectal_cancer as c on p.person_id = c.person_id
        where year(p.birth_date) > 2015 - s.max_age
    """,
    "early_onset/study.toml": """
        title = "Early-onset disease"
        outcome = { label = "cancer before fifty" }
        parameters = { max_age = 50 }
        model = { optimism_resamples = 0 }
        models.final = { formula = "sex + bmi" }
    """,
    "lung/candidates.sql": """
        select p.person_id, date '2010-01-01' as index_date, count(e.code) > 0 as diagnosed
        from records.people as p
        left join phenotypes.events as e
            on p.person_id = e.person_id and e.phenotype = 'lung_cancer'
        group by p.person_id
    """,
    "lung/exclusions/10_too_young.sql": """
        select person_id from records.people where year(birth_date) >= 1975
    """,
    "lung/features.sql": "select person_id, sex, smoking from records.people",
    "lung/study.toml": """
        title = "Lung cancer in smokers"
        outcome = { label = "lung cancer", column = "diagnosed" }
        parameters = { kinship_threshold = 0.1 }
        model = { optimism_resamples = 0 }
        models.final = { formula = "sex + smoking" }
        labels.variables = { smoking = "Tobacco use" }
    """,
}


def write_project(root, files):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "person_id": [f"p{number:04}" for number in range(PERSON_COUNT)],
            "sex": rng.choice(["female", "male"], PERSON_COUNT),
            "birth_date": [f"{year}-06-15" for year in rng.integers(1950, 1980, PERSON_COUNT)],
            "bmi": rng.normal(27, 4, PERSON_COUNT).round(1),
            "smoking": rng.choice(["never", "current"], PERSON_COUNT),
        }
    )
    people.loc[:1, "birth_date"] = "1950-06-15"
    risks = {"C341": np.where(people.smoking == "current", 0.25, 0.05), "C187": people.bmi / 200}
    events = pd.concat(
        people[["person_id"]][rng.random(PERSON_COUNT) < risk].assign(code=code)
        for code, risk in risks.items()
    ).assign(event_date="2015-01-01", source="registry", system="icd10")
    (root / "tables").mkdir()
    people.to_csv(root / "tables" / "people.csv", index=False)
    events.to_csv(root / "tables" / "events.csv", index=False)
    (root / "kinship.csv").write_text("ID1,ID2,Kinship\np0000,p0001,0.25\n")
    crcrisk.init(
        root, tables=root / "tables", settings={"genetics": {"relatedness": "kinship.csv"}}
    )
    for name, text in files.items():
        (root / "sql" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "sql" / name).write_text(text)
    return people, events


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("user_studies")
    people, events = write_project(root, FILES)
    crcrisk.run(root)
    return root, people, events


def test_the_generated_tables_follow_the_sql_files(project):
    root, people, events = project
    is_young = people.birth_date >= "1975"
    attrition = crcrisk.sql("from lung.attrition order by step", root)
    assert attrition.reason.tolist() == ["too_young", "related"]
    assert attrition.excluded.tolist() == [is_young.sum(), 1]
    cohort = crcrisk.sql("from lung.cohort", root)
    assert set(cohort) == {"person_id", "index_date", "diagnosed", "sex", "smoking"}
    assert len(cohort) == attrition.remaining.iloc[-1]
    cases = events.person_id[events.code == "C341"]
    assert cohort.diagnosed.tolist() == cohort.person_id.isin(cases).tolist()
    remaining = crcrisk.sql("select remaining from early_onset.attrition", root).remaining
    assert remaining.item() == (people.birth_date >= "1966").sum()


def test_both_studies_reach_the_results_beside_the_packaged_ones(project):
    studies = crcrisk.sql("from results.studies", project[0]).set_index("study")
    assert studies.status[["early_onset", "lung", "surveillance"]].tolist() == [
        *("fitted", "fitted", "skipped")
    ]
    query = "from results.coefficients where study = 'lung' and variable = 'smoking'"
    effect = crcrisk.sql(query, project[0]).iloc[0]
    assert abs(effect.estimate) == pytest.approx(np.log(0.25 / 0.75 * 0.95 / 0.05), abs=0.4)
    assert (project[0] / "models" / "lung_final.json").is_file()
    assert "lung study: " in str(crcrisk.explain("p0005", project[0]))


def test_the_report_and_the_export_use_each_studys_labels(project, tmp_path):
    crcrisk.export(tmp_path / "export", project[0])
    for directory in (project[0], tmp_path / "export"):
        report = (directory / "report.html").read_text()
        for label in ("Early-onset disease", "cancer before fifty", "lung cancer", "Tobacco use"):
            assert label in report
    metrics = pd.read_csv(next((tmp_path / "export").rglob("*metrics.csv")))
    assert {"early_onset", "lung"} <= set(metrics.study)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"lung/study.toml": FILES["lung/study.toml"]}, r"sql/lung/ needs candidates\.sql"),
        (FILES | {"lung/features.sql": "select person_id from records.people"}, "column sex"),
    ],
)
def test_an_incomplete_study_fails_before_any_table_is_built(tmp_path, files, message):
    write_project(tmp_path, files)
    with pytest.raises(CrcriskError, match=message):
        crcrisk.run(tmp_path)
    assert Project(tmp_path).paths.releases.get_current() is None
