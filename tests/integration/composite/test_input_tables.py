"""Tables of labels and of the Catalog's metadata, as people save them."""

import pandas as pd
import pytest

from crcrisk.errors import CrcriskError
from crcrisk.studies.composite.catalog_metadata import read_metadata
from tests.integration.composite.projects import (
    PRECOMPUTED_SETTINGS,
    create_project,
    simulate_labels_and_scores,
)
from tests.integration.sources.loaded_project import load_project, write_csv_files


def load_labels(tmp_path, text):
    path = write_csv_files(tmp_path, labels=text) / "labels.csv"
    return load_project(tmp_path, settings={"multiscore": {"labels": str(path)}})


def test_labels_under_other_headers(tmp_path):
    rows = load_labels(
        tmp_path,
        """
        Patient ID,Colorectal cancer,Advanced adenomas,Gender,Platform
        ,-,-,,
        a,no,yes,F,Onco Array
        b,no,no,M,onco  array
        """,
    )
    assert rows("select person_id, outcome, platform from multiscore.labels") == [
        ("a", True, "onco array"),
        ("b", False, "onco array"),
    ]
    assert rows("select sex from records.people") == [("female",), ("male",)]


def test_labels_under_unknown_headers_are_not_taken_for_a_list_of_ids(tmp_path):
    with pytest.raises(CrcriskError, match="none is named person_id"):
        load_labels(tmp_path, "sample,status\na,1\nb,0")("from multiscore.labels")


def test_cohorts_on_separate_lines_of_a_cell(tmp_path):
    write_csv_files(tmp_path, samples='pgs_id,Cohort(s)\nPGS000001,"EPIC\nUKB"')
    metadata = read_metadata([tmp_path / "samples.csv"], pd.Index(["PGS000001"]))
    assert metadata["development_cohorts"].tolist() == ["EPIC|UKB"]


def test_files_delivered_twice_count_once_and_are_reported(tmp_path):
    files = simulate_labels_and_scores(20, 0)
    files["kin"] = pd.DataFrame({"ID1": ["p00000"], "ID2": ["p00001"], "Kinship": [0.25]})
    files |= {f"{name}2": frame[:5] for name, frame in files.items()}
    settings = PRECOMPUTED_SETTINGS | {
        "labels": ["labels.csv", "labels2.csv"],
        "ready_scores": ["scores.csv", "scores2.csv"],
    }
    genetics = {"relatedness": ["kin.csv", "kin2.csv"]}
    query = create_project(tmp_path, files, settings, genetics=genetics)
    report = query("select file, duplicate from records.load_report where duplicate > 0")
    assert dict(report.to_numpy()) == {"kin2.csv": 1, "labels2.csv": 5, "scores2.csv": 5}
    assert len(query("from multiscore.ready_scores")) == len(query("from multiscore.cohort")) == 20
    assert len(query("from genetics.relatives")) == 1
