import duckdb
import pytest

from crcrisk.errors import CrcriskError
from tests.integration.sources.loaded_project import LOAD_REPORT, load_project, write_csv_files

CONDITION_HEADER = (
    "person_id,condition_concept_id,condition_start_date,condition_type_concept_id,"
    "visit_occurrence_id,condition_source_value,condition_source_concept_id"
)
CDM = {
    "PERSON": """
        PERSON_ID,GENDER_CONCEPT_ID,YEAR_OF_BIRTH,MONTH_OF_BIRTH,DAY_OF_BIRTH
        1,8532,1950,3,2
        2,8507,1951,,
        -3,8507,1952,6,
        4,0,1953,,
        5,8507,1954,,
    """,
    "observation_period": """
        person_id,observation_period_start_date,observation_period_end_date
        1,2000-01-01,2020-12-31
        2,2000-01-01,2015-09-01
        -3,2000-01-01,2016-01-01
    """,
    "death": """
        person_id,death_date,cause_concept_id,cause_source_value
        2,2015-09-01,0,C20
    """,
    "visit_occurrence": """
        visit_occurrence_id,person_id,visit_concept_id
        1,1,9202
        2,1,9201
    """,
    "condition_occurrence": f"""
        {CONDITION_HEADER}
        1,11,2015-01-01,32817,1,local,0
        1,12,2015-02-01,32817,2,C18.7,13
        1,14,2015-02-02,32879,,,
        1,15,2014-01-01,32817,1,C19,0
        1,12,2001-01-01,32862,,,
        2,0,2015-01-01,32817,,19EA.00,0
        -3,11,2015-01-01,32817,,12063002,0
        5,11,2015-01-01,32817,,,
        6,11,2015-01-01,32817,,,
    """,
    "measurement": "person_id,measurement_concept_id,measurement_date,value_as_number,"
    """unit_concept_id,operator_concept_id
        1,3000963,2015-01-01,105,8636,0
        1,16,2015-01-02,10,0,4171756
    """,
    "concept": """
        concept_id\tconcept_name\tvocabulary_id\tconcept_code
        11\t"Rectal" bleeding\tSNOMED\t12063002
        12\t"Sigmoid cancer\tSNOMED\t363410008
        13\tSigmoid cancer\tICD10\tC18.7
        14\tSigmoid adenocarcinoma\tICDO3\t8140/3-C18.7
        15\tCOVID-19\tSNOMED\t840539006
        16\tFIT\tSNOMED\t1049361000000101
    """,
}


def convert_to_database(directory, schemas=("cdm",)):
    with duckdb.connect(directory / "omop.duckdb") as connection:
        for schema in schemas:
            connection.execute(f"create schema {schema}")
            for name in CDM:
                read = f"read_csv('{directory / name}.csv', quote = '')"
                connection.execute(f"create table {schema}.{name} as from {read}")
    return directory / "omop.duckdb"


def convert_to_parquet(directory):
    for name in CDM:
        (directory / name).mkdir()
        table = duckdb.sql(f"from read_csv('{directory / name}.csv', quote = '')")
        table.to_parquet(str(directory / name / "part-0.parquet"))
        (directory / f"{name}.csv").unlink()
    return directory


@pytest.fixture(
    scope="module", params=[lambda directory: directory, convert_to_parquet, convert_to_database]
)
def query_rows(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("omop")
    (directory / "withdrawals.txt").write_text("5\n")
    cdm = request.param(write_csv_files(directory / "cdm", **CDM))
    return load_project(
        directory, omop=cdm, settings={"withdrawals": str(directory / "withdrawals.txt")}
    )


def test_people_are_followed_to_their_period_s_end_unless_a_death_closed_it(query_rows):
    assert query_rows("select person_id, sex, birth_date, follow_up_end from records.people") == [
        ("-3", "male", "1952-06-15", "2016-01-01"),
        ("1", "female", "1950-03-02", "2020-12-31"),
        ("2", "male", "1951-07-15", "2020-12-31"),
    ]


def test_rows_become_events_by_standard_concept_and_by_source_code(query_rows):
    assert query_rows("select person_id, event_date, source, system, code from records.events") == [
        ("-3", "2015-01-01", "gp", "snomed", "12063002"),
        ("1", "2014-01-01", "gp", "snomed", "840539006"),  # Its local "C19" is not a cancer.
        ("1", "2015-01-01", "gp", "loinc", "718-7"),
        ("1", "2015-01-01", "gp", "snomed", "12063002"),
        ("1", "2015-01-02", "gp", "snomed", "1049361000000101"),
        ("1", "2015-02-01", "hospital", "icd10", "C187"),
        ("1", "2015-02-01", "hospital", "snomed", "363410008"),
        ("1", "2015-02-02", "registry", "icd10", "C187"),
        ("2", "2015-01-01", "gp", "read2", "19EA."),
        ("2", "2015-09-01", "death", "icd10", "C20"),
    ]


def test_the_cohort(query_rows):
    assert query_rows("select person_id, status from symptomatic.eligibility") == [
        ("-3", "short_follow_up"),
        ("1", "case"),
        ("2", "case"),
    ]
    assert query_rows("select low_haemoglobin, fit_ug_g < 10 as low from symptomatic.cohort") == [
        (False, None),
        (True, True),
    ]


def test_every_row_is_accounted_for(query_rows):
    report = {kind: counts for kind, *counts in query_rows(LOAD_REPORT)}
    assert report["person"] == [5, 3, 1, 0, 1]
    assert report["condition_occurrence"] == [9, 6, 1, 1, 1]
    assert report["concept"] == [6, 6, 0, 0, 0]


def test_a_table_of_people_adds_what_the_cdm_lacks(tmp_path):
    query_rows = load_project(
        tmp_path,
        omop=write_csv_files(tmp_path / "cdm", **CDM),
        tables=write_csv_files(tmp_path / "more", people="person_id,sex,ancestry\n1,F,EUR"),
    )
    assert query_rows("select birth_date, ancestry from records.people where person_id = '1'") == [
        ("1950-03-02", "european")
    ]


@pytest.mark.parametrize("end", ["2099-12-31", "9999-12-31", ""])
def test_an_open_period_ends_with_the_data(tmp_path, end):
    periods = CDM["observation_period"].replace("2016-01-01", end).replace("2020-12", "2015-03")
    cdm = write_csv_files(tmp_path / "cdm", **CDM | {"observation_period": periods})
    query = (
        "select follow_up_end, status from records.people "
        "join symptomatic.eligibility using (person_id) where person_id = '-3'"
    )
    assert load_project(tmp_path, omop=cdm)(query) == [("2015-09-01", "short_follow_up")]


def test_a_placeholder_for_the_year_of_birth_gives_no_age(tmp_path):
    cdm = write_csv_files(tmp_path / "cdm", **CDM | {"PERSON": CDM["PERSON"].replace("1950", "0")})
    query = "select birth_date from records.people where person_id = '1'"
    assert load_project(tmp_path, omop=cdm)(query) == [(None,)]


def test_a_vocabulary_in_small_letters_with_codes_saved_as_decimals(tmp_path):
    concept = "concept_id,vocabulary_id,concept_code\n15,snomed,840539006.0"
    cdm = write_csv_files(tmp_path / "cdm", **CDM | {"concept": concept})
    query = "select system, code from records.events where event_date = '2014-01-01'"
    assert load_project(tmp_path, omop=cdm)(query) == [("snomed", "840539006")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observation_period": None}, "no OMOP table observation_period"),
        ({"death": "person_id,died\n2,2015-01-01"}, "no column 'death_date'"),
        ({"death": "person_id,death_date\n2,soon"}, "line 2, column 'death_date'"),
        ({"death": "person_id,death_date\n9,2015-01-01"}, "none of its ids"),
        ({"PERSON": "person_id,gender_concept_id,year_of_birth\n1,0,1950"}, "8507 or 8532"),
        ({"PERSON": "person_id;gender_concept_id;year_of_birth\n1;8507;1.950"}, "whole number"),
        (
            {"concept": "concept_id,vocabulary_id,concept_code\n16,SNOMED,1.04936E+15"},
            "line 2, column 'concept_code'.*scientific",
        ),
    ],
)
def test_invalid_cdms_are_rejected(tmp_path, change, message):
    files = {name: text for name, text in (CDM | change).items() if text}
    with pytest.raises(CrcriskError, match=message):
        load_project(tmp_path, omop=write_csv_files(tmp_path / "cdm", **files))(
            "from records.load_report"
        )


def test_a_database_with_two_cdms_needs_the_setting(tmp_path):
    path = convert_to_database(write_csv_files(tmp_path / "cdm", **CDM), ["one", "two"])
    with pytest.raises(CrcriskError, match="database_schema"):
        load_project(tmp_path / "unset", omop=path)("from records.people")
    query_rows = load_project(tmp_path, omop=path, settings={"omop": {"database_schema": "two"}})
    assert len(query_rows("from records.people")) == 4


def test_the_synthea_extract_loads_completely(tmp_path, shared_data):
    directory = shared_data / "records" / "omop54-synthea27nj"
    query_rows = load_project(tmp_path, omop=directory)
    report = [row for row in query_rows(LOAD_REPORT) if row[1]]
    assert len(report) == 8
    for kind, read, kept, *_ in report:
        assert read == kept == len((directory / f"{kind.upper()}.csv").read_text().splitlines()) - 1
    assert query_rows("select count(*) from phenotypes.haemoglobin") == [(108,)]
    assert query_rows("select count(*) from symptomatic.eligibility") == [(28,)]


def test_detailed_races_fall_into_the_ethnic_groups(tmp_path):
    groups = {
        "white": [8527, 38003614, 35825612, 35826265, 35825478],
        "black": [8516, 38003598, 38003600, 38003609, 35825567],
        "asian": [8515, 38003574, 38003575, 38003579, 38003597, 35825475, 35825724],
        "other": [
            35826615,
            4212311,
            8522,
            8557,
            8657,
            38003572,
            38003573,
            38003610,
            38003613,
            38003615,
            38003616,
        ],
        None: [0, 8552],
    }
    expected = {str(race): group for group, races in groups.items() for race in races}
    people = "".join(f"\n{race},8532,1950,{race}" for race in ["1", *expected])
    header = "person_id,gender_concept_id,year_of_birth,race_concept_id"
    files = {name: CDM[name] for name in ("observation_period", "condition_occurrence")}
    query_rows = load_project(
        tmp_path, omop=write_csv_files(tmp_path / "cdm", person=header + people, **files)
    )
    assert dict(query_rows("select person_id, ethnicity from records.people")) == expected | {
        "1": None
    }


def test_neither_an_interview_nor_an_off_campus_clinic_is_primary_care(tmp_path):
    files = {name: CDM[name] for name in ("PERSON", "observation_period", "concept")} | {
        "visit_occurrence": "visit_occurrence_id,person_id,visit_concept_id\n1,1,5084",
        "condition_occurrence": f"""
            {CONDITION_HEADER}
            1,11,2015-01-01,32851,,,
            1,11,2015-01-02,32817,1,,
        """,
    }
    query_rows = load_project(tmp_path, omop=write_csv_files(tmp_path / "cdm", **files))
    assert query_rows("select event_date, source from records.events") == [
        ("2015-01-02", "hospital")
    ]
