"""Damaged input must raise a clear error, never produce a wrong score or a traceback."""

import gzip
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from crcrisk import progress
from crcrisk.errors import CrcriskError
from crcrisk.genetics.scoring.scores import score
from tests.unit.genetics.cohorts import (
    COLUMNS,
    FORMATS,
    format_weight_rows,
    make_person_ids,
    make_snps,
    write_genotypes,
    write_vcf,
    write_weights,
)

IDS = [f"secret{i}" for i in range(39)]
DOSAGES = np.random.default_rng(1).integers(0, 3, (30, len(IDS)))


@pytest.fixture
def weights(tmp_path):
    return write_weights(tmp_path / "w.tsv", format_weight_rows(make_snps(3), [1, 2, 3]))


def write_cohort(directory, suffix, name="g", dosages=DOSAGES):
    return write_genotypes(directory / name, suffix, make_snps(len(dosages)), dosages, IDS)


def assert_rejected(genotypes, weights, message):
    with pytest.raises(CrcriskError, match=message) as error:
        score(genotypes, weights)
    assert "secret" not in str(error.value)


def edit_lines(path, change):
    path.write_text("".join(change(path.read_text().splitlines(keepends=True))))


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_file_truncated_anywhere(tmp_path, weights, suffix):
    path = write_cohort(tmp_path, suffix)
    contents = path.read_bytes()
    for length in {
        0,
        2,
        15,
        len(contents) // 3,
        len(contents) // 2,
        len(contents) - 28,
        len(contents) - 2,
    }:
        path.write_bytes(contents[:length])
        assert_rejected(path, weights, path.name)


@pytest.mark.parametrize("suffix", ["bgen", "vcf.bgz", "bcf"])
def test_flipped_bytes_in_compressed_data(tmp_path, suffix):
    path = write_cohort(tmp_path, suffix)
    damaged = bytearray(path.read_bytes())
    damaged[-10 if suffix == "bgen" else -60] ^= 0xFF
    path.write_bytes(damaged)
    assert_rejected(
        path,
        write_weights(tmp_path / "w.tsv", format_weight_rows(make_snps(30), [1] * 30)),
        "damaged",
    )


@pytest.mark.parametrize(
    ("suffix", "companion"),
    [("bgen", ".sample"), ("bed", ".fam"), ("bed", ".bim"), ("pgen", ".psam"), ("pgen", ".pvar")],
)
@pytest.mark.parametrize("fault", ["short", "long", "absent"])
def test_a_companion_of_the_wrong_length(tmp_path, weights, suffix, companion, fault):
    path = write_cohort(tmp_path, suffix)
    if fault == "absent":
        path.with_suffix(companion).unlink()
    elif fault == "short":
        edit_lines(path.with_suffix(companion), lambda lines: lines[:-2])
    else:
        edit_lines(
            path.with_suffix(companion),
            lambda lines: lines + [line.replace("secret", "secret9") for line in lines[-2:]],
        )
    assert_rejected(path, weights, companion)


@pytest.mark.parametrize("has_metadata", [True, False])
def test_a_stale_index(tmp_path, weights, has_metadata):
    path, index = write_cohort(tmp_path, "bgen"), tmp_path / "g.bgen.bgi"
    write_cohort(tmp_path, "bgen", "other", DOSAGES / 3)
    shutil.copy(tmp_path / "other.bgen.bgi", index)
    if not has_metadata:
        with closing(sqlite3.connect(index)) as database:
            database.execute("DROP TABLE Metadata")
    assert_rejected(path, weights, "the index is stale")
    index.write_bytes(index.read_bytes()[:5000])
    assert_rejected(path, weights, "the index is stale")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("0/1:1", "one cell for each person"),
        ("0/1:1 0/1:1 0/1:1", "one cell for each person"),
        ("0/1:1 0/1:2.5", "from 0 to 2"),
        ("0/1:1 0/1:-0.5", "from 0 to 2"),
        ("0/1:1 0/1:secret", "from 0 to 2"),
        ("0/1:1 A/G", "not a call"),
    ],
)
def test_a_malformed_vcf_record(tmp_path, weights, cells, message):
    records = [f"1 {position} . A G . . . GT:DS {cells}" for position in (100, 200, 300)]
    assert_rejected(
        write_vcf(tmp_path / "g.vcf", make_person_ids(2), records), weights, f"1:100 .*{message}"
    )


def test_repeated_ids_and_files_of_other_people(tmp_path, weights):
    twice = write_genotypes(tmp_path / "twice", "bed", make_snps(3), np.eye(3), ["secret"] * 3)
    assert_rejected(twice, weights, "2 repeated ids")
    others = write_genotypes(tmp_path / "others", "bed", make_snps(3), np.eye(3))
    assert_rejected([write_cohort(tmp_path, "bed"), others], weights, "no people in common")


def test_a_truncated_scoring_file(tmp_path):
    genotypes, rows = write_cohort(tmp_path, "bed"), format_weight_rows(make_snps(30), [0.125] * 30)
    uncompressed = write_weights(tmp_path / "w.tsv", rows, COLUMNS, "#variants_number=30\n")
    contents = uncompressed.read_bytes()
    (tmp_path / "w.tsv.gz").write_bytes(gzip.compress(contents)[:-20])
    assert_rejected(genotypes, tmp_path / "w.tsv.gz", "truncated")
    uncompressed.write_bytes(contents[: contents.rindex(b"25\nrs")])
    assert_rejected(genotypes, uncompressed, "truncated")
    uncompressed.write_bytes(b"".join(contents.splitlines(keepends=True)[:12]))
    assert_rejected(genotypes, uncompressed, "declares 30 rows")
    uncompressed.write_bytes(b"".join(contents.splitlines(keepends=True)[:-1]))
    assert_rejected(genotypes, uncompressed, "declares 30 rows, and it has 29")
    uncompressed.write_bytes(contents[:-2])
    assert_rejected(genotypes, uncompressed, "no final newline")


@pytest.mark.parametrize(
    ("suffix", "companion"), [("bed", ".bim"), ("pgen", ".psam"), ("pgen", ".pvar")]
)
def test_a_companion_truncated_in_its_last_cell(tmp_path, weights, suffix, companion):
    path = write_cohort(tmp_path, suffix)
    path.with_suffix(companion).write_bytes(path.with_suffix(companion).read_bytes()[:-1] + b"T")
    assert_rejected(path, weights, f"{companion} has no final newline")


@pytest.mark.parametrize("suffix", ["bed", "pgen", "bgen", "vcf", "bcf"])
def test_only_negative_ids(tmp_path, weights, suffix):
    path = write_genotypes(tmp_path / "g", suffix, make_snps(3), np.eye(3), ["-1", "-2", "-3"])
    assert_rejected(path, weights, "Every id .* is negative")


@pytest.mark.parametrize("suffix", ["bed", "pgen", "bgen", "vcf", "bcf"])
def test_a_file_delivered_twice_counts_once_and_is_reported(tmp_path, weights, suffix, monkeypatch):
    messages = []
    monkeypatch.setattr(progress, "log_info", messages.append)
    result = score([write_cohort(tmp_path, suffix, name) for name in ("g", "copy")], weights)
    assert result.sums[:, 0].tolist() == ([1, 2, 3] @ DOSAGES[:3]).tolist()
    (message,) = messages
    assert f"copy.{suffix} both contain" in message
