import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import crcrisk
from crcrisk.cli.app import build_app
from crcrisk.errors import CrcriskError
from crcrisk.genetics.genotypes import bed
from crcrisk.genetics.scoring.output import write_scores
from crcrisk.genetics.scoring.scores import resolve_settings
from crcrisk.genetics.settings import ScoringSettings
from tests.projects import write_files
from tests.unit.genetics.cohorts import (
    format_weight_rows,
    make_person_ids,
    make_snps,
    write_genotypes,
    write_weights,
)

DOSAGES = np.random.default_rng(2).binomial(2, 0.1, (8, 120))
SUMS = np.arange(1, 9) @ DOSAGES


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_genotypes(tmp_path / "g", "bed", make_snps(8), DOSAGES)
    write_weights(tmp_path / "w.tsv", format_weight_rows(make_snps(8), range(1, 9)))


def run_score(options, out="out.tsv"):
    arguments = f"score --genotypes g --scores w.tsv --out {out} {options}".split()
    result = CliRunner().invoke(build_app(["score"]), arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    read = pd.read_parquet if out.endswith("parquet") else pd.read_csv
    return read(out, **({"sep": "\t"} if out.endswith("tsv") else {})).set_index("person_id")


@pytest.mark.parametrize("out", ["out.tsv", "out.csv", "out.csv.gz", "out.parquet"])
def test_each_output_format(out):
    table = run_score("--matching matching.csv", out)
    assert (table.index.tolist(), table.w.tolist()) == (make_person_ids(120), SUMS.tolist())
    assert pd.read_csv("matching.csv").matched.tolist() == [8]


def test_the_command_reports_rejected_scores_and_does_not_import_pandas(tmp_path):
    write_weights(tmp_path / "elsewhere.tsv", ["_ 9 9 G A 1"])
    arguments = "score --genotypes g.bed --scores w.tsv --scores elsewhere.tsv --out out.tsv"
    command = [sys.executable, "-X", "importtime", "-m", "crcrisk", *arguments.split()]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout == "w: 8 of 8 rows matched (100.0%).\n"
    assert "Set aside elsewhere: 0 of 1 rows" in process.stderr
    assert "pandas" not in process.stderr


@pytest.mark.parametrize(
    "contents",
    [
        "p1\np2\n",
        "eid\np1\np2\n",
        "0 p1\n0 p2\n",
        "0\tp1\t9\n0\tp2\t9\n",
        "#FID IID\np7 p1\np7 p2\n",
        "0 p1 1.234\n0 p2 2e+05\n",
        "0,p1\n0,p2\n",
        "p1\t2020-01-01\np2\t2021-01-01\n",
        '"","x"\n"1","p1"\n"2","p2"\n',
        "eid\np\uff11\np2\n",
    ],
)
def test_lists_of_people(tmp_path, contents):
    (tmp_path / "ids.txt").write_text(contents, "utf-8")
    assert run_score("--keep ids.txt").index.tolist() == ["p1", "p2"]
    assert run_score("--exclude ids.txt").index.tolist() == ["p0", *make_person_ids(120)[3:]]


def test_both_lists_apply_and_the_genotypes_are_opened_once(tmp_path):
    write_files(tmp_path, {"keep.txt": "p1\np2\np3\n", "exclude.txt": "p2\n"})
    with patch.object(bed, "read_person_ids", wraps=bed.read_person_ids) as read_people:
        table = run_score("--keep keep.txt --exclude exclude.txt")
    assert table.w.to_dict() == {"p1": SUMS[1], "p3": SUMS[3]}
    assert read_people.call_count == 1


@pytest.mark.parametrize("contents", ["p1,p2,p3\n", "p1 p2\n", "p7 p1\np7 p2\n"])
def test_a_list_with_ids_in_several_columns_is_rejected(tmp_path, contents):
    (tmp_path / "ids.txt").write_text(contents)
    with pytest.raises(CrcriskError, match="more than one column"):
        run_score("--exclude ids.txt")


def test_exclude_takes_only_a_collection_of_ids(tmp_path):
    path = write_genotypes(tmp_path / "numbered", "bed", make_snps(8), DOSAGES[:, :2], ["11", "12"])
    assert crcrisk.score(path, "w.tsv", exclude=pd.Series([11, None])).person_ids == ["12"]
    for invalid in ("11", tmp_path / "ids.txt", pd.DataFrame({"eid": [11]})):
        with pytest.raises(CrcriskError, match="`exclude` takes the ids themselves"):
            crcrisk.score(path, "w.tsv", exclude=invalid)


@pytest.mark.parametrize("name", ["PC{}_AVG", "participant.p22009_a{}"])
def test_other_names_of_components(name):
    frame = pd.DataFrame(
        np.random.default_rng(3).normal(size=(120, 4)), make_person_ids(120), [1, 2, 3, 4]
    )
    frame.add_prefix("PC").to_csv("plain.csv", index_label="eid")
    frame.rename(columns=name.format).to_csv("other.csv", index_label="#IID")
    assert run_score("--scale ancestry --pcs other.csv").equals(
        run_score("--scale ancestry --pcs plain.csv")
    )


@pytest.mark.parametrize("scale", ["z", "ancestry-mean --pcs pcs.csv", "ancestry --pcs pcs.csv"])
def test_one_person_is_scaled_as_in_the_cohort(tmp_path, scale):
    components = np.random.default_rng(3).normal(size=(120, 4))
    frame = pd.DataFrame(components, make_person_ids(120), ["PC1", "PC2", "PC3", "PC4"])
    frame[::-1].to_csv("pcs.csv", index_label="IID")
    cohort = run_score(f"--scale {scale} --save-reference cohort.parquet")
    assert cohort.w.std(ddof=0) == pytest.approx(1, abs=0.01)
    (tmp_path / "one.txt").write_text("p7\n")
    single_person = run_score(f"--scale {scale} --reference cohort.parquet --keep one.txt")
    assert single_person.w["p7"] == pytest.approx(cohort.w["p7"], abs=1e-9)


def test_python_takes_paths_as_text_and_keeps_a_references_settings():
    cohort = crcrisk.score_to_file("g", "w.tsv", "out.tsv", ScoringSettings(keep_ambiguous=True))
    cohort.reference.save("cohort.parquet")
    settings = ScoringSettings(min_overlap=0.5)
    single_person = crcrisk.score("g", "w.tsv", settings, only=["p7"], reference="cohort.parquet")
    assert single_person.standardised()[0] == pytest.approx(cohort.standardised()[7])
    resolved = resolve_settings(settings, cohort.reference)
    assert (resolved.keep_ambiguous, resolved.min_overlap) == (True, 0.5)


def test_carrier_column(tmp_path):
    (tmp_path / "lynch.csv").write_text("chromosome,position,ref,alt\n1,100,A,G\n")
    assert run_score("--carriers lynch.csv").carrier.tolist() == (DOSAGES[0] > 0).tolist()


@pytest.mark.parametrize(
    ("options", "out", "message"),
    [
        ("", "w.tsv", "also an input"),
        ("--match-log w.tsv", "out.tsv", "also an input"),
        ("--matching out.tsv", "out.tsv", "same name"),
        ("", "out.doc", "Cannot infer the format"),
        ("--scale ancestry", "out.tsv", "--pcs"),
        ("--reference w.tsv", "out.tsv", "not a saved reference"),
    ],
)
def test_invalid_options_write_no_file(tmp_path, options, out, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(CrcriskError, match=message):
        run_score(options, out)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@given(
    values=arrays(float, (4, 2), elements=st.floats(-10, 10) | st.just(np.nan)),
    power=st.integers(-15, 15),
)
def test_numbers_are_written_to_eleven_digits(tmp_path, values, power):
    values = values * 10.0**power
    write_scores(tmp_path / "out.csv", make_person_ids(4), ["a", "b"], values)
    written = pd.read_csv(tmp_path / "out.csv", index_col=0)
    assert_allclose(
        written.astype(float), values, atol=1e-11 * np.abs(np.nan_to_num(values)).max() + 1e-300
    )


def test_ids_stay_text_in_a_spreadsheet(tmp_path):
    write_scores(tmp_path / "out.csv", ["=1+1", "a,b"], ["@x"], np.ones((2, 1)))
    table = pd.read_csv(tmp_path / "out.csv")
    assert (table.person_id.tolist(), table.columns[1]) == (["'=1+1", "a,b"], "'@x")
