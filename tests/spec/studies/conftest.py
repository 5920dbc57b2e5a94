import numpy as np
import pytest

from crcrisk.simulate import population
from crcrisk.simulate.surveillance_exams import simulate_exams
from crcrisk.simulate.surveillance_patients import draw_patients
from tests.spec.studies.specs import build_sql_tables

_PERSON_COLUMNS = [
    "person_id",
    "sex",
    "birth_date",
    "bmi",
    "ethnicity",
    "smoking",
    "ancestry",
    "centre",
]


@pytest.fixture(scope="session")
def surveillance_data(case_runner):
    """Over 50,000 simulated patients, and the cohort and the weights that the SQL derives."""
    rng = np.random.default_rng(1)
    people = population.simulate_follow_up(
        rng, population.simulate_baseline(rng, 90_000, 0.05), np.zeros(90_000)
    ).people
    patients = draw_patients(rng, people, 64_000)
    colonoscopies, polyps = simulate_exams(rng, patients, patients)
    given = {"people": patients[_PERSON_COLUMNS], "colonoscopies": colonoscopies, "polyps": polyps}
    tables = build_sql_tables(
        case_runner, given, ["surveillance.cohort", "surveillance.weight_columns"]
    )
    cohort, weights = (table.to_pandas() for table in tables)
    # Patients are in order of their sampling weights, and ids are not.
    return patients, cohort.sort_values("person_id", ignore_index=True), weights
