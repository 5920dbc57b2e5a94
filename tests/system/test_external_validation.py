"""The manual's two examples of validating another project's model, in one OMOP project."""

import re
import shutil

import duckdb
import pytest

import crcrisk
from tests.conftest import RELEASED_PEOPLE
from tests.doc_examples import CHECKOUT, read_fences
from tests.projects import replace_in_file

pytestmark = pytest.mark.system
OMOP_PAGE = CHECKOUT / "docs" / "how-to" / "omop.md"
MULTISCORE_PAGE = CHECKOUT / "docs" / "explanation" / "multiscore.md"


@pytest.fixture(scope="module")
def clinic(released_project, tmp_path_factory):
    root = crcrisk.simulate_biobank(
        tmp_path_factory.mktemp("clinic"), people=RELEASED_PEOPLE, seed=2, layout="omop"
    )
    models = released_project / "models"
    for study in ("symptomatic", "multiscore"):
        (root / study).mkdir()
        shutil.copy(models / f"{study}_final.json", root / study / "biobank.json")
        setting = f'validate_models = ["{study}/biobank.json"]'
        replace_in_file(root / "crcrisk.toml", f"[{study}]\n", f"[{study}]\n{setting}\n")
    shutil.copy(models / "multiscore_composite.txt.gz", root / "multiscore")
    crcrisk.run(root)
    return root


def run_documented_query(page, root):
    """Return the estimates of the last query on `page`, by model, split and metric."""
    scripts = "".join(fence.text for fence in read_fences(page) if fence.language == "sh")
    query = re.findall(r'crcrisk sql --project clinic "([^"]+)"', scripts)[-1]
    return crcrisk.sql(query, root).set_index(["model", "split", "metric"])["estimate"]


def test_a_model_from_one_project_is_validated_and_recalibrated_in_another(clinic):
    estimates = run_documented_query(OMOP_PAGE, clinic)
    documented = re.findall(r"^\| `(biobank\w*)` \| `(\w+)`", OMOP_PAGE.read_text(), re.MULTILINE)
    assert len(documented) == 4
    for model, split in documented:
        assert 0 < estimates[model, split, "auc"] < 1
    assert estimates["biobank", "all", "auc"] > 0.55

    recalibrated = "symptomatic_biobank_new_intercept_and_slope"
    assert (clinic / "models" / f"{recalibrated}.json").exists()
    with duckdb.connect(clinic / "crcrisk.duckdb", read_only=True) as release:
        macros = "select function_name from duckdb_functions() where schema_name = 'models'"
        assert (recalibrated,) in release.sql(macros).fetchall()


def test_a_multi_score_model_is_validated_with_its_composite(clinic):
    estimates = run_documented_query(MULTISCORE_PAGE, clinic)
    assert estimates["biobank", "all", "adjusted_auc"] > 0.6
    assert estimates["biobank_new_intercept_and_slope", "test", "calibration_slope"] > 0
