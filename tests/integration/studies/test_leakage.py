"""The check that predictors use no record after the index date."""

import pytest

from crcrisk.errors import CrcriskError
from crcrisk.project.init import init
from tests.projects import read_rows, write_files

PEOPLE = """\
    person_id,sex,birth_date,recruited_on,follow_up_end,death_date
    1,female,1950-01-01,2010-01-01,2020-01-01,
    2,male,1950-01-01,2010-01-01,2020-01-01,2015-01-01
    3,male,1950-01-01,2010-01-01,2020-01-01,
    """
EVENTS = """\
    person_id,event_date,source,system,code
    1,2009-01-01,gp,read2,1969.
    2,2010-01-01,gp,read2,1969.
    3,2010-01-20,gp,read2,1969.
    3,2012-01-01,registry,icd10,C20
    """
SPEC = """\
title = "Visits"
outcome = {{ label = "cancer" }}
parameters = {{ window_days = 28 }}
models.final.formula = "sex + predictor"
{leakage}
"""
COHORT = """\
-- Everyone, with one predictor.
-- key: person_id
select p.person_id, p.recruited_on as index_date, p.sex, {predictor} as predictor,
    p.person_id in (select person_id from phenotypes.colorectal_cancer) as outcome
from records.people as p
"""
GP_COUNT = "(select count(*) from records.events as e where e.person_id = p.person_id and e.source = 'gp' {})"


def check_predictor(tmp_path, predictor, leakage=""):
    write_files(tmp_path, {"tables/people.csv": PEOPLE, "tables/events.csv": EVENTS})
    root = init(tmp_path / "project", tables=tmp_path / "tables").root
    files = {
        "sql/visits/study.toml": SPEC.format(leakage=leakage),
        "sql/visits/cohort.sql": COHORT.format(predictor=predictor),
    }
    write_files(root, files)
    return [row["predictor"] for row in read_rows(root, "visits.leakage")]


@pytest.mark.parametrize(
    ("predictor", "leakage", "checked"),
    [
        (GP_COUNT.format("and e.event_date <= p.recruited_on"), "", ["predictor", "sex"]),
        (
            GP_COUNT.format(""),
            'leakage.windows.predictor = "index_date + window_days"',
            ["predictor", "sex"],
        ),
        (GP_COUNT.format(""), 'leakage.ignore = ["predictor"]', ["sex"]),
    ],
)
def test_earlier_records_and_declared_exceptions_pass(tmp_path, predictor, leakage, checked):
    assert check_predictor(tmp_path, predictor, leakage) == checked


@pytest.mark.parametrize(
    ("predictor", "leakage"),
    [
        (GP_COUNT.format(""), ""),
        (GP_COUNT.format(""), 'leakage.windows.predictor = "index_date + 18"'),
        ("p.death_date is not null", ""),
        ("(select max(code) from phenotypes.events as e where e.person_id = p.person_id)", ""),
    ],
)
def test_a_predictor_that_uses_later_records_fails(tmp_path, predictor, leakage):
    with pytest.raises(
        CrcriskError, match=r"rows: predictor\. .* must not use records after the index date"
    ):
        check_predictor(tmp_path, predictor, leakage)


def test_an_invalid_window_is_reported(tmp_path):
    with pytest.raises(CrcriskError, match=r"leakage.windows: `28` must be a date"):
        check_predictor(tmp_path, "p.bmi", 'leakage.windows.predictor = "28"')
