import json

import pytest

import crcrisk
from crcrisk import CrcriskError

SYMPTOM_LISTS = {"abdominal_pain.csv", "rectal_bleeding.csv", "weight_loss.csv"}


def list_file_names(paths):
    return {path.rpartition("/")[2] for path in paths}


def test_row_count_is_traced_to_tables_and_files(small_project):
    result = crcrisk.lineage("custom.counts.people", small_project)
    assert [node.name for node in result.tree.sources] == ["symptomatic.cohort"]
    assert list_file_names(result.files) == {"gp_clinical.csv", "participants.csv"}


def test_totals_name_exactly_the_code_lists_behind_a_column(small_project):
    def find_lists(column):
        return list_file_names(crcrisk.lineage(column, small_project).code_lists)

    bleeding_lists = find_lists("symptomatic.cohort.rectal_bleeding")
    assert bleeding_lists >= SYMPTOM_LISTS  # An earlier symptom would move the index date.
    assert bleeding_lists.isdisjoint(
        {"fit.csv", "iron_deficiency_anaemia.csv", "colorectal_cancer_left.csv"}
    )
    assert "fit.csv" in find_lists("symptomatic.cohort.fit_ug_g")
    assert find_lists("phenotypes.colorectal_cancer.cancer_date") == {"colorectal_cancer.csv"}
    assert "colorectal_cancer_left.csv" in find_lists("phenotypes.colorectal_cancer.left_sided")
    assert find_lists("records.people") == set()


def test_command_and_notebook_show_the_same_tree(small_project, invoke_command):
    name = "symptomatic.cohort.rectal_bleeding"
    output = invoke_command("lineage", name, project=small_project)
    assert "features.rectal_bleeding [code lists: rectal_bleeding]" in output
    assert output == f"{crcrisk.lineage(name, small_project)!r}\n"
    document = json.loads(invoke_command("lineage", name, "--json", project=small_project))
    assert document["tree"]["name"] == name
    assert "settings.symptomatic.minimum_age" in document["settings"]
    outcome = crcrisk.lineage("symptomatic.cohort.outcome", small_project)
    assert "cancer_date [code lists: colorectal_cancer]" in repr(outcome)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("symptomatic.cohort.agee", "Did you mean 'age'"),
        ("cohort", "Include the schema: .*symptomatic.cohort"),
    ],
)
def test_unknown_name_gets_a_suggestion(small_project, name, message):
    with pytest.raises(CrcriskError, match=message):
        crcrisk.lineage(name, small_project)


def test_coefficient_is_traced_to_files_code_lists_and_settings(released_project):
    result = crcrisk.lineage("results.coefficients.estimate", released_project)
    full_text = result.format_text(depth=99)
    assert "symptomatic.cohort.rectal_bleeding" in full_text
    assert {"gp_clinical.txt", "simulated_crc.txt"} <= list_file_names(result.files)
    assert list_file_names(result.code_lists) >= SYMPTOM_LISTS
    assert {"settings.symptomatic.minimum_age", "settings.coverage.registry_end"} <= set(
        result.settings
    )
    assert "gp_clinical.txt" not in list_file_names(
        crcrisk.lineage("ukb.hesin", released_project).files
    )
    assert repr(result).count("- ") < 200 < full_text.count("- ")
    assert "(+)" in repr(result)
