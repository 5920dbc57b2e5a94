"""Input files that would otherwise change the symptomatic cohort silently."""

import numpy as np
import pytest

from crcrisk.errors import CrcriskError
from crcrisk.simulate.genotype_files import Variant
from tests.integration.sources.loaded_project import LOAD_REPORT, load_project, write_csv_files
from tests.projects import write_files
from tests.unit.genetics.cohorts import write_genotypes

EVENTS = """
    person_id,event_date,source,system,code
    p0,2015-01-01,gp,read2,19EA.
    p1,2015-01-01,gp,read2,19EA.
"""


def load_cohort_project(directory, column="aspirin", events="", **settings):
    people = f"person_id,sex,birth_date,{column}\np0,F,1950-01-01,0.25\np1,M,1950-01-01,-1.5"
    tables = write_csv_files(directory / "in", people=people, events=EVENTS + events)
    ends = {"tables": {"follow_up_end": "2020-12-31"}}
    return load_project(directory, tables=tables, settings=ends | settings)


@pytest.mark.parametrize("column", ["age", "score", "Rectal bleeding"])
def test_a_column_of_people_named_like_the_cohorts_is_rejected(tmp_path, column):
    name = column.lower().replace(" ", "_")
    with pytest.raises(CrcriskError, match=f"people has a column '{name}'.*Rename"):
        load_cohort_project(tmp_path, column)("select * from symptomatic.cohort")


def test_a_column_named_score_can_be_the_score(tmp_path):
    query_rows = load_cohort_project(tmp_path, "score", symptomatic={"score": "score"})
    assert query_rows("select columns('score') from symptomatic.cohort") == [(-1.5,), (0.25,)]


@pytest.mark.parametrize(
    ("name", "message"),
    [("Age", "own_predictors.sql selects 'age'"), ("aspirin", "people has a column 'aspirin'")],
)
def test_a_custom_predictor_needs_a_unique_name(tmp_path, name, message):
    select = f"select design, person_id, 1 as {name} from symptomatic.features"
    write_files(tmp_path / "project", {"sql/symptomatic/own_predictors.sql": select})
    with pytest.raises(CrcriskError, match=message):
        load_cohort_project(tmp_path)("select * from symptomatic.cohort")


@pytest.mark.parametrize(
    ("record", "is_linked"),
    [
        ("hospital,snomed,363406005", True),
        ("registry,icd10,C18", True),
        ("gp,snomed,363406005", False),
        ("hospital,icd10,I10", False),
        ("death,icd10,C20", False),
    ],
)
def test_a_model_needs_cancers_from_a_hospital_or_registry_in_any_coding(
    tmp_path, record, is_linked
):
    query_rows = load_cohort_project(tmp_path, events=f"p0,2015-06-01,{record}")
    codes = query_rows("select code from symptomatic.notes where topic = 'no_model'")
    assert codes == ([] if is_linked else [("only_gp_outcomes",)])


@pytest.mark.parametrize(
    ("record", "reason"),
    [("registry,icd10,C18", "too few"), ("death,icd10,C20", "GP records are the only source")],
)
def test_the_results_state_why_there_is_no_model(tmp_path, record, reason):
    query_rows = load_cohort_project(tmp_path, events=f"p0,2015-06-01,{record}")
    ((note,),) = query_rows(
        "select note from results.notes where topic = 'no_model' and study = 'symptomatic'"
    )
    assert reason in note


@pytest.mark.parametrize(("position", "match_count"), [(10, 1), (99, 0)])
def test_lynch_variants_that_the_genotypes_lack_exclude_nobody(tmp_path, position, match_count):
    variants = [Variant("3", 10, "rs1", "A", "T")]
    genotypes = write_genotypes(tmp_path / "g", "bed", variants, np.array([[0.0, 1.0]]))
    write_csv_files(tmp_path, lynch=f"chr,pos,ref,alt\n3,{position},A,T\n3,50,A,G")
    genetics = {"lynch_genotypes": str(genotypes), "lynch_variants": str(tmp_path / "lynch.csv")}
    query_rows = load_cohort_project(tmp_path, genetics=genetics)
    step = "select excluded, applied from symptomatic.attrition where reason = 'lynch_variant'"
    assert query_rows(step) == [(match_count, bool(match_count))]
    assert ("lynch_variants", 2, match_count, 0, 0, 2 - match_count) in query_rows(LOAD_REPORT)
