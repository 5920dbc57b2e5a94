"""Multi-allelic records, and the dosage fields DS, HDS and GP."""

import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pgenlib
import pytest
from numpy.testing import assert_allclose

from crcrisk.errors import CrcriskError
from crcrisk.genetics.carriers import find_carriers
from crcrisk.genetics.scoring.scores import score
from tests.unit.genetics.cohorts import (
    COLUMNS,
    count_statuses,
    make_person_ids,
    score_any_overlap,
    write_vcf,
    write_weights,
)

CALLS = [(0, 0), (0, 1), (1, 1), (2, 2), (0, 2), (1, 2)]
REF_COPIES = [2, 1, 0, 0, 1, 0]


def write_multiallelic(directory, suffix, alts="A,C", info="."):
    """Write `CALLS` at 1:5, where REF is G."""
    path, ids = directory / f"g.{suffix}", make_person_ids(len(CALLS))
    if suffix != "pgen":
        cells = " ".join(f"{first}/{second}" for first, second in CALLS)
        return write_vcf(path, ids, [f"1 5 rs5 G {alts} . . {info} GT {cells}"])
    pvar = f"#CHROM\tPOS\tID\tREF\tALT\tINFO\n1\t5\trs5\tG\t{alts}\t{info}\n"
    path.with_suffix(".pvar").write_text(pvar)
    path.with_suffix(".psam").write_text("\n".join(["#IID", *ids, ""]))
    with pgenlib.PgenWriter(os.fsencode(path), len(ids), 1, False, allele_ct_limit=3) as writer:
        writer.append_alleles(np.array(CALLS, np.int32).ravel(), allele_ct=3)
    return path


@pytest.mark.parametrize("suffix", ["vcf", "bcf", "pgen"])
@pytest.mark.parametrize(
    ("alts", "row", "expected"),
    [
        ("A,C", "_ 1 5 G _ 1 _", REF_COPIES),
        ("C,A", "_ 1 5 G _ 1 _", REF_COPIES),
        ("A,T", "_ 1 5 G T 1 _", REF_COPIES),
        ("A,T", "rs5 _ _ C T 1 _", REF_COPIES),
        ("A,T", "_ 1 5 G A 1 True", [1, 0, 0, 0, 0, 0]),
        ("A,T", "_ 1 5 T G 1 _", [0, 0, 0, 2, 1, 1]),
    ],
)
def test_other_alt_alleles_are_not_counted_as_ref(tmp_path, suffix, alts, row, expected):
    weights = write_weights(tmp_path / "w.tsv", [row], f"{COLUMNS} is_recessive")
    assert score(write_multiallelic(tmp_path, suffix, alts), weights).sums.T.tolist() == [expected]


def test_ref_copies_in_a_pgen_that_also_has_dosages(tmp_path):
    path = write_multiallelic(tmp_path, "pgen")
    with path.with_suffix(".pvar").open("a") as pvar:
        pvar.write("1\t6\trs6\tG\tA\t.\n")
    options = {"allele_ct_limit": 3, "dosage_present": True}
    with pgenlib.PgenWriter(os.fsencode(path), len(CALLS), 2, False, **options) as writer:
        writer.append_alleles(np.array(CALLS, np.int32).ravel(), allele_ct=3)
        writer.append_dosages(np.full(len(CALLS), 0.25))
    weights = write_weights(tmp_path / "w.tsv", ["_ 1 5 G A 1", "_ 1 6 A G 40"])
    assert_allclose(score(path, weights).sums[:, 0] - 10, REF_COPIES)


def test_ref_dosage_in_a_multiallelic_bgen(shared_data, tmp_path):
    """At M4, the published VCF of this file has the calls 0, 0/0, 0/1 and 0/2."""
    weights = write_weights(tmp_path / "w.tsv", ["M4 1 4 A G 1"])
    result = score(shared_data / "genotypes/bgen-example/complex.bgen", weights)
    assert_allclose(result.sums[:, 0], [2, 2, 1, 1], atol=1e-6)


def test_a_carrier_of_another_alt_allele_does_not_carry_ref(tmp_path):
    (tmp_path / "list.csv").write_text("chr,pos,ref,alt\n1,5,A,G\n")
    carriers = find_carriers(write_multiallelic(tmp_path, "vcf"), tmp_path / "list.csv")
    assert carriers.person_ids == ["p0", "p1", "p4"]


@pytest.mark.parametrize("cohort_alts", ["A", "A,T"])
def test_a_reference_counts_ref_in_a_multiallelic_record(tmp_path, cohort_alts):
    last_call = "0/0" if cohort_alts == "A" else "2/2"
    record = f"1 5 rs5 G {cohort_alts} . . . GT 0/0 0/1 {last_call}"
    cohort = write_vcf(tmp_path / "cohort.vcf", ["a", "b", "c"], [record])
    paths = [write_weights(tmp_path / f"{a}.tsv", [f"_ 1 5 {a} {b} 1"]) for a, b in ("GA", "AG")]
    before = score(cohort, paths)
    before.reference.save(tmp_path / "reference.parquet")
    new = write_vcf(tmp_path / "new.vcf", ["x", "y"], ["1 5 rs5 G T,A . . . GT 1/2 ./."])
    after = score(new, paths, reference=tmp_path / "reference.parquet")
    assert_allclose(after.sums, [[0, 1], before.sums.mean(axis=0)])


@pytest.mark.parametrize("suffix", ["vcf", "bcf", "pgen"])
@pytest.mark.parametrize(
    ("info", "expected"),
    [("DR2=0.95,0.2", 1), ("DR2=0.2,0.95", 20), ("DR2=.,0.2", 1), ("R2=0.95", 21)],
)
def test_imputation_quality_is_per_alt_allele(tmp_path, suffix, info, expected):
    genotypes = write_multiallelic(tmp_path, suffix, "A,T", info)
    weights = write_weights(tmp_path / "w.tsv", ["_ 1 5 A G 1", "_ 1 5 T G 20"])
    result = score_any_overlap(genotypes, weights, min_imputation_quality=0.9)
    assert result.sums[-1, 0] == expected
    assert count_statuses(result).get("low_quality", 0) == (expected != 21)


@pytest.mark.parametrize("suffix", ["vcf", "bcf"])
@pytest.mark.parametrize(
    ("site", "cells", "effect", "expected"),
    [
        ("1 A", "HDS 0.1,0.2 0.9,0.3 1,1", "A", [0.3, 1.2, 2]),
        ("1 A", "GT:HDS 0|0:0.1,0.2 1|0:0.9,. 1|1", "A", [0.3, 1, 2]),
        ("1 A", "GT:GP 0/0:0.8,0.1,0.1 0/1:0,0,0 1/1:0,0.2,0.8", "A", [0.3, 1, 1.8]),
        ("1 A", "GT:GP 0/0:0,10,99 0/1:10,0,10 1/1:.", "A", [1 / 11, 1, 2]),
        ("1 A", "GT:GP:HDS:DS 0/0:0,0,1:1,0:0.2 0/0:0,0,1:1,0 0/0:0,0,1", "A", [0.2, 1, 2]),
        ("X A", "HDS 0.1 0.9,0.3 1", "A", [0.2, 1.2, 2]),
        ("X A", "GT:GP 0:0.9,0.1 0/1:0,0.8,0.2 1:0.1,0,0.9", "A", [0.2, 1.2, 1.8]),
        ("X A", "DS:HDS 0.1:0.1 1.2:0.9,0.3 1:1", "A", [0.2, 1.2, 2]),
        ("X A", "DS:GP 0.1:0.9,0.1 1.2:0,0.8,0.2 1:0,1", "G", [1.8, 0.8, 0]),
        ("1 A,T", "GT:DS 0/1:0.9,0.2 2/2:0.1,1.9 0/2:.", "G", [0.9, 0, 1]),
        ("1 A,T", "GT:DS 0/1:0.9,0.2 2/2:2 0/2:0,0.8", "A", [0.9, 0, 0]),
        ("X A,T", "GT:DS 0:0.1,0.2 2:0,1 0/2:0.1,1", "G", [1.4, 0, 0.9]),
        ("1 A,T", "GP 0.5,0,0,0.5,0,0 0,0,0,0,0.5,0.5 0,1,0,0,0,0", "G", [1.5, 0, 1]),
        ("1 A,T", "GP 0.5,0,0,0.5,0,0 0,0,0,0,0.5,0.5 0,1,0,0,0,0", "T", [0.5, 1.5, 0]),
    ],
)
def test_dosage_fields(tmp_path, suffix, site, cells, effect, expected):
    chromosome, alts = site.split()
    record = f"{chromosome} 5 . G {alts} . . . {cells}"
    vcf = write_vcf(tmp_path / f"g.{suffix}", make_person_ids(3), [record])
    weights = write_weights(tmp_path / "w.tsv", [f"_ {chromosome} 5 {effect} _ 1"])
    assert_allclose(score(vcf, weights).sums[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize("cells", ["HDS 0.1,1.5", "HDS 0.1,x", "GP -1,1,1", "GT:DS 0/1:1.5,1.5"])
def test_an_invalid_dosage_field_is_rejected(tmp_path, cells):
    alts = "A,T" if "GT" in cells else "A"
    vcf = write_vcf(tmp_path / "g.vcf", ["a"], [f"1 5 . G {alts} . . . {cells}"])
    with pytest.raises(CrcriskError, match="not a dosage from 0 to 2"):
        score(vcf, write_weights(tmp_path / "w.tsv", ["_ 1 5 G A 1"]))


@pytest.mark.skipif(not shutil.which("plink2"), reason="plink2 is not installed")
@pytest.mark.parametrize("field", ["GT", "HDS", "GP"])
def test_sums_equal_those_of_plink2(tmp_path, field):
    random, records, rows = np.random.default_rng(1), [], []
    for index in range(1, 21):
        alts = "A,T" if field == "GT" else "A"
        cells = {
            "GT": ["/".join(map(str, call)) for call in random.integers(0, 3, (60, 2))],
            "HDS": [f"{a:.3f},{b:.3f}" for a, b in random.random((60, 2))],
            "GP": [
                ",".join(map(str, p / 100)) for p in random.multinomial(100, [0.5, 0.3, 0.2], 60)
            ],
        }[field]
        records.append(f"1 {index} v{index} G {alts} . . . {field} {' '.join(cells)}")
        rows.append(f"v{index} {random.choice(['G', *alts.split(',')])} {random.normal():.4f}")
    vcf = write_vcf(tmp_path / "g.vcf", make_person_ids(60), records)
    weights = write_weights(tmp_path / "w.tsv", rows, "ID EA beta")
    dosage = [f"dosage={field}" + "-force" * (field == "GP")] * (field != "GT")
    arguments = ["--vcf", vcf, *dosage, "--score", weights, "header", "cols=scoresums"]
    options = ["--threads", "1", "--memory", "700", "--out", tmp_path / "plink"]
    subprocess.run(["plink2", *arguments, *options], check=True, capture_output=True)
    expected = pd.read_csv(tmp_path / "plink.sscore", sep="\t").iloc[:, -1]
    # plink2 rounds dosages to 1/16384.
    assert_allclose(score(vcf, weights).sums[:, 0], expected, atol=5e-4)
