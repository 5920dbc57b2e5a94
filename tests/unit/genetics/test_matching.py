import os

import numpy as np
import pgenlib
import pytest

from crcrisk.errors import CrcriskError
from crcrisk.genetics.genotypes.bgen_index import BgenIndex
from crcrisk.genetics.matching import variant_filter as wanted
from crcrisk.genetics.scoring.scores import score
from crcrisk.simulate.genotype_files import Variant
from tests.unit.genetics.cohorts import (
    FORMATS,
    count_statuses,
    format_weight_rows,
    make_person_ids,
    make_snps,
    score_any_overlap,
    write_genotypes,
    write_vcf,
    write_weights,
)

ANCHOR = "rs9 2 900 G A 0"
SITES = {
    Variant("1", 100, "rs1", "A", "G"): [0, 1, 2],
    Variant("1", 200, "rs2", "A", "T"): [0, 1, 2],
    Variant("1", 300, "rs3", "TG", "T"): [0, 1, 2],
    Variant("1", 400, "rs4", "A", "C"): [0, 1, 0],
    Variant("1", 400, "rs4", "A", "G"): [1, 0, 0],
    Variant("2", 900, "rs9", "A", "G"): [0, 0, 0],
    Variant("X", 500, "rs5", "C", "T"): [0, 1, 2],
}


@pytest.fixture(scope="module", params=["bed", "bgen", "vcf"])
def genotypes(request, tmp_path_factory):
    variants, dosages = [*SITES], [*SITES.values()]
    prefix = tmp_path_factory.mktemp("sites") / "g"
    # The first record is repeated, and must count once.
    return write_genotypes(prefix, request.param, variants[:1] + variants, dosages[:1] + dosages)


@pytest.mark.parametrize(
    ("rows", "sums", "unmatched"),
    [
        (["_ 1 100 G A 1"], [0, 1, 2], {}),
        (["_ chr01 100 a g 1"], [2, 1, 0], {}),
        (["_ 1 100 C T 1"], [0, 1, 2], {}),
        (["_ 1 100 G _ 1"], [0, 1, 2], {}),
        (["_ 1 100 G A/C 1"], [0, 1, 2], {}),
        (["_ 23 500 T C 1"], [0, 1, 2], {}),
        (["_ XY 500 T C 1"], [0, 1, 2], {}),
        (["RS1 _ _ G A 1"], [0, 1, 2], {}),
        (["rs1 1 111 G A 1"], [0, 1, 2], {}),
        (["rs1 1 300 G A 1"], [0, 1, 2], {}),
        (["rs5 1 100 A G 1"], [2, 1, 0], {}),
        (["_ 1 300 T TG 1"], [0, 1, 2], {}),
        (["rs4 1 400 G A 1", "rs4 1 400 C A 10"], [1, 10, 0], {}),
        (["_ 1 300 - G 1"], [0, 1, 2], {}),
        (["rs3 1 301 G - 1"], [2, 1, 0], {}),
        (["_ 1 300 D I 1"], [0, 1, 2], {}),
        (["rs3 _ _ i d 1"], [2, 1, 0], {}),
        (["_ 1 100 GTT ATT 1"], [0, 1, 2], {}),
        (["_ X 500 TRUE C 1"], [0, 1, 2], {}),
        (["_ 1 300 - C 1"], [0, 0, 0], {"alleles_differ": 1}),
        (["_ 1 100 D I 1"], [0, 0, 0], {"alleles_differ": 1}),
        (["rs4 1 400 A _ 1"], [0, 0, 0], {"ambiguous": 1}),
        (["_ 1 300 A AC 1"], [0, 0, 0], {"alleles_differ": 1}),
        (["_ 1 100 C A 1"], [0, 0, 0], {"alleles_differ": 1}),
        (["rs1 2 111 G A 1"], [0, 0, 0], {"not_found": 1}),
        (["_ 1 200 T A 1"], [0, 0, 0], {"ambiguous": 1}),
        ([". 1 _ G A 1"], [0, 0, 0], {"no_location": 1}),
        (["_ 1 100 G A NA"], [0, 0, 0], {"no_weight": 1}),
        (["_ 1 100 G A 1", "rs1 _ _ C T 1"], [0, 1, 2], {"repeated": 1}),
        (["_ 1 100 G A 1", "_ 1 100 G A 2"], [0, 0, 0], {"conflicting": 2}),
        (["_ 1 100 G A 1", "_ 1 100 A G 1"], [0, 0, 0], {"conflicting": 2}),
    ],
)
def test_each_rule(genotypes, tmp_path, rows, sums, unmatched):
    result = score_any_overlap(genotypes, write_weights(tmp_path / "w.tsv", [ANCHOR, *rows]))
    assert result.sums[:, 0].tolist() == sums
    assert count_statuses(result) == {
        "matched": 1 + len(rows) - sum(unmatched.values()),
        **unmatched,
    }


def test_a_retained_ambiguous_variant_is_not_flipped(genotypes, tmp_path):
    weights = write_weights(tmp_path / "w.tsv", ["_ 1 200 A T 1"])
    assert score_any_overlap(genotypes, weights, keep_ambiguous=True).sums.T.tolist() == [[2, 1, 0]]


@pytest.mark.parametrize("suffix", ["bed", "pgen", "bgen", "vcf", "bcf"])
def test_alleles_that_differ_only_in_case(tmp_path, suffix):
    variants = [Variant("1", 1, "m0", "d", "D"), Variant("1", 2, "m1", "a", "A")]
    genotypes = write_genotypes(tmp_path / "g", suffix, variants, [[2, 1, 0]] * 2)
    rows = {"upper": "m0 1 1 D d 1", "lower": "m0 _ _ d _ 1", "bases": "m1 1 2 A a 1"}
    result = score(genotypes, [write_weights(tmp_path / f"{n}.tsv", [r]) for n, r in rows.items()])
    assert result.sums.T.tolist() == [[2, 1, 0], [0, 1, 2]]
    assert result.matching.alleles_differ.tolist() == [0, 0, 1]


@pytest.mark.parametrize("suffix", ["vcf", "bcf", "pgen"])
def test_a_record_with_several_alleles_scores_as_if_split(tmp_path, suffix):
    path = tmp_path / f"g.{suffix}"
    if suffix == "pgen":
        path.with_suffix(".pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\n1\t5\t.\tA\tC,G\n")
        path.with_suffix(".psam").write_text("#IID\na\nb\nc\n")
        with pgenlib.PgenWriter(os.fsencode(path), 3, 1, False, allele_ct_limit=3) as writer:
            writer.append_alleles(np.array([0, 1, 1, 2, 2, 2], np.int32), allele_ct=3)
    else:
        write_vcf(path, make_person_ids(3), ["1 5 . A C,G . . . GT:DS 0/1 1/2:1,1 0/0:0,2"])
    weights = write_weights(tmp_path / "w.tsv", ["_ 1 5 C A 1", "_ 1 5 G A 10"])
    assert score(path, weights).sums[:, 0].tolist() == [1, 11, 20]


@pytest.mark.parametrize("suffix", [suffix for suffix in FORMATS if suffix != "bed"])
def test_minimum_imputation_quality(tmp_path, suffix):
    variants = [Variant("1", i, f"rs{i}", "A", "G", q) for i, q in enumerate([0.89, 0.9, 1], 1)]
    genotypes = write_genotypes(tmp_path / "g", suffix, variants, [[1, 0]] * 3)
    weights = write_weights(tmp_path / "w.tsv", format_weight_rows(variants, [1, 10, 100]))
    result = score_any_overlap(genotypes, weights, min_imputation_quality=0.9)
    assert result.sums[0, 0] == 110
    assert count_statuses(result) == {"matched": 2, "low_quality": 1}


def test_a_minimum_quality_needs_stated_qualities(tmp_path):
    genotypes = write_genotypes(tmp_path / "g", "bed", make_snps(1), [[1, 0]])
    weights = write_weights(tmp_path / "w.tsv", format_weight_rows(make_snps(1), [1]))
    with pytest.raises(CrcriskError, match="states no imputation quality"):
        score_any_overlap(genotypes, weights, min_imputation_quality=0.9)


def test_unusable_scores_are_rejected_and_the_others_are_computed(tmp_path):
    genotypes = write_genotypes(tmp_path / "g", "bed", make_snps(3), [[1, 0]] * 3)
    paths = [
        write_weights(tmp_path / f"of{n}.tsv", format_weight_rows(make_snps(n), [1] * n))
        for n in (5, 4)
    ]
    paths.append(write_weights(tmp_path / "junk.tsv", ["_ 1 100 G A heavy"]))
    result = score(genotypes, paths)
    assert result.names == ["of4"]
    assert result.matching.set_aside.tolist() == [True, False, True]
    assert "3 of 5 rows matched (60.0%)" in result.matching.reason[0]
    assert "line 2, column 'effect_weight'" in result.matching.reason[2]
    with pytest.raises(CrcriskError, match=r"(?s)No score could be computed.*of5.*junk"):
        score(genotypes, [paths[0], paths[2]])


@pytest.mark.parametrize("declared", [None, "GRCh37"])
def test_a_wrong_build_is_named(tmp_path, declared):
    genotypes = write_genotypes(tmp_path / "g", "bed", make_snps(3), [[1, 0]] * 3)
    rows = [f"_ 1 {position} G A 1" for position in (100, 207, 307)]
    weights = write_weights(tmp_path / "w.tsv", rows, header="#genome_build=hg38\n")
    with pytest.raises(CrcriskError, match=r"likely cause is .*genome build.*GRCh38"):
        score_any_overlap(genotypes, weights, genome_build=declared, min_overlap=0.75)


def test_in_another_build_a_chance_position_does_not_beat_the_rsid(tmp_path):
    genotypes = write_genotypes(tmp_path / "g", "bgen", make_snps(3), [[1, 0], [0, 1], [0, 0]])
    rows = ["rs100 1 200 G A 1", "rs101 1 777 G A 10", "rs102 1 888 G A 100"]
    result = score(genotypes, write_weights(tmp_path / "w.tsv", rows))
    assert result.sums[:, 0].tolist() == [1, 10]
    assert result.matching.matched_by_rsid[0] == 3


def test_a_small_score_does_not_scan_the_index(tmp_path, monkeypatch):
    genotypes = write_genotypes(tmp_path / "g", "bgen", make_snps(9), np.eye(9))
    weights = write_weights(tmp_path / "w.tsv", format_weight_rows(make_snps(2), [1, 2]))
    with monkeypatch.context() as patch:
        patch.setattr(wanted, "MAX_LOOKUP_ROWS", 0)
        scanned = score(genotypes, weights).sums
    monkeypatch.delattr(BgenIndex, "iter_entries")
    monkeypatch.delattr(BgenIndex, "find_by_name")
    assert score(genotypes, weights).sums.tolist() == scanned.tolist()
