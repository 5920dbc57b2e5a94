import numpy as np
import pandas as pd
import pytest

from crcrisk.errors import CrcriskError
from tests.integration.composite.projects import create_project, simulate_labels_and_scores

ID = "Polygenic Score (PGS) ID"


def build_library(root, names, settings, **files):
    labels = simulate_labels_and_scores(5, 0)["labels"]
    scores = pd.DataFrame(1.0, labels["person_id"], names).reset_index()
    all_settings = {"labels": "labels.csv", "ready_scores": "scores.csv"} | settings
    query = create_project(root, {"labels": labels, "scores": scores} | files, all_settings)
    return query("from multiscore.library").set_index("score")


def test_the_trait_rule_gives_the_papers_counts_on_the_catalogs_table(shared_data, tmp_path):
    path = shared_data / "scores/catalog/metadata/pgs_all_metadata_scores.2023-10.csv.gz"
    catalog = pd.read_csv(path, index_col=ID)
    library = build_library(tmp_path, list(catalog.index), {"metadata": str(path)})
    at_the_time = library["status"][catalog["Release Date"] <= "2022-11-08"]
    assert at_the_time.value_counts().to_dict() == {
        "kept": 2727 - 43,
        "colorectal_cancer": 40,
        "broader_gut_cancer": 3,
    }
    retained = catalog[library["status"] == "kept"]
    assert not retained["Reported Trait"].str.contains("(?i)(?:colon|rectal) cancer").any()
    precursors = "benign colon|benign digestive|polyp of rectum"
    assert retained["Mapped Trait(s) (EFO label)"].str.contains(precursors).sum() == 6
    assert library["licence"].str.contains("NonCommercial|BY-NC").any()


def test_scores_developed_on_the_validation_cohort_are_dropped_and_unknown_is_not_no(tmp_path):
    samples = pd.DataFrame(
        [
            ("leaks", "EPIC"),
            ("leaks", "GERA|ukb"),
            ("clean", "UKBS, EPIC"),
            ("partly_known", "EPIC"),
            ("partly_known", ""),
        ],
        columns=[ID, "Cohort(s)"],
    )
    settings = {"metadata": "samples.csv", "validation_cohorts": ["UKB"]}
    names = ["clean", "leaks", "partly_known", "unlisted"]
    library = build_library(tmp_path, names, settings, samples=samples)
    assert list(library["status"]) == ["kept", "developed_on_validation_cohort", "kept", "kept"]
    assert list(library["in_validation_cohort"].astype("Float64").fillna(-1)) == [0, 1, -1, -1]


def test_the_list_of_traits_is_editable_and_words_serve_where_there_is_no_id(tmp_path):
    metadata = {
        "pgs_id": ["a", "b", "c", "d"],
        "trait_efo": ["EFO:0000001,EFO:0000002", "EFO_00000021", None, None],
        "trait_reported": ["", "", "Colon cancer", "Colon polyps"],
    }
    settings = {"metadata": "metadata.csv", "broader_traits": ["efo:0000002"]}
    library = build_library(tmp_path, metadata["pgs_id"], settings, metadata=pd.DataFrame(metadata))
    assert list(library["status"]) == ["broader_gut_cancer", "kept", "colorectal_cancer", "kept"]


def test_a_ready_score_that_a_fifth_of_people_lack_is_dropped(tmp_path):
    scores = pd.DataFrame(
        {"person_id": simulate_labels_and_scores(5, 0)["labels"]["person_id"], "a": 1.0}
    )
    more = scores.rename(columns={"a": "b"}).assign(b=[1, 2, 3, 4, np.nan])
    settings = {"ready_scores": ["scores.csv", "more.csv"]}
    library = build_library(tmp_path, ["a"], settings, more=more)
    assert library["status"].to_dict() == {"a": "kept", "b": "missing_values"}


METADATA = pd.DataFrame(
    {
        "pgs_id": ["PGS000001", "PGS000002", "PGS000003", "own"],
        "trait_reported": ["Colorectal cancer", "Colon cancer", "Height", "Bowel cancer"],
    }
)


def test_a_ready_score_finds_its_metadata_however_a_tool_has_named_it(tmp_path):
    names = ["pgs000001", "PGS000002_hmPOS_GRCh37_SUM", "PGS000003_AVG", "z_PGS000001", "Own_SUM"]
    library = build_library(tmp_path, names, {"metadata": "metadata.csv"}, metadata=METADATA)
    assert library["status"].to_dict() == {
        "PGS000003": "kept",
        **dict.fromkeys(["PGS000001", "PGS000002", "z_PGS000001", "Own_SUM"], "colorectal_cancer"),
    }


@pytest.mark.parametrize(
    ("header", "scores"),
    [
        ("crc ALLELE_CT NAMED_ALLELE_DOSAGE_SUM a_AVG a_SUM b_AVG", ["a_SUM", "b_AVG"]),
        ("PGS000003_SUM DENOM PGS000003_AVG", ["PGS000003"]),
        ("PHENO CNT CNT2 SCORESUM", ["SCORESUM"]),
        ("IID PHENO1 SCORE1_SUM", ["SCORE1_SUM"]),
        ("PGS other", ["PGS", "other"]),
    ],
)
def test_plinks_counts_and_phenotypes_are_not_scores(tmp_path, header, scores):
    assert list(build_library(tmp_path, header.split(), {}).index) == scores


@pytest.mark.parametrize(
    ("names", "message"),
    [(["PGS000001", "PGS000001_hmPOS_GRCh38"], "are both PGS000001"), (["DENOM"], "no score")],
)
def test_a_table_without_one_column_per_score_is_rejected(tmp_path, names, message):
    with pytest.raises(CrcriskError, match=message):
        build_library(tmp_path, names, {})


def test_pgsc_calcs_long_table_is_read_by_its_sums(tmp_path):
    long = pd.DataFrame(
        [
            ("ours", "p00001", "p00001", "PGS000003_hmPOS_GRCh37", 1.5, 10, 0.15),
            ("ours", "p00000", "p00000", "PGS000003_hmPOS_GRCh37", 2.5, 10, 0.25),
            ("ours", "p00000", "p00000", "PGS000002_hmPOS_GRCh37", 3.5, 10, 0.35),
            ("ours", "p00001", "p00001", "PGS000002_hmPOS_GRCh37", 4.5, 10, 0.45),
            ("reference", "HG1", "HG1", "PGS000002_hmPOS_GRCh37", 9.5, 10, 0.95),
        ],
        columns=["sampleset", "FID", "IID", "PGS", "SUM", "DENOM", "AVG"],
    )
    files = {"labels": simulate_labels_and_scores(5, 0)["labels"], "long": long}
    settings = {"labels": "labels.csv", "ready_scores": "long.csv"}
    assert create_project(tmp_path / "a", files, settings)("from multiscore.ready_scores").to_dict(
        "list"
    ) == {"person_id": ["p00000", "p00001"], "PGS000002": [3.5, 4.5], "PGS000003": [2.5, 1.5]}
    repeated = create_project(tmp_path / "b", files | {"long": long.iloc[[0, 1, 0]]}, settings)
    with pytest.raises(CrcriskError, match=r"line 4.*repeats"):
        repeated("from multiscore.ready_scores")
