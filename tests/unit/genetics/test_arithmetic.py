import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from crcrisk.errors import CrcriskError
from crcrisk.genetics.genotypes.pgen_header import find_uncompressed_offsets
from crcrisk.genetics.scoring import blocks, spill
from crcrisk.genetics.scoring import summation as summing
from crcrisk.genetics.scoring.reference import Reference
from crcrisk.genetics.scoring.scores import score
from crcrisk.genetics.settings import ScoringSettings
from crcrisk.simulate.genotype_files import Variant
from tests.unit.genetics.cohorts import (
    COLUMNS,
    FORMATS,
    compute_expected_score,
    count_statuses,
    format_weight_rows,
    make_person_ids,
    make_snps,
    score_any_overlap,
    write_genotypes,
    write_vcf,
    write_weights,
)

NAN = np.nan
MODEL_COLUMNS = (
    f"{COLUMNS} is_dominant is_recessive dosage_0_weight dosage_1_weight dosage_2_weight"
)


def draw_dosages(random, suffix, shape):
    """Return random dosages that the format of `suffix` stores exactly."""
    steps = 255 if "bgen" in suffix else 1 if suffix == "bed" else random.choice([1, 32])
    dosages = random.integers(0, 2 * steps + 1, shape) / steps
    dosages[random.random(shape) < random.choice([0, 0.02, 0.5])] = NAN
    return dosages


def write_random_score(random, path, variants, dosages, fraction, additive):
    rows, effect_dosages, curves = [], [], []
    for i in random.permutation(len(variants))[: max(round(fraction * len(variants)), 1)]:
        v, w, genotype_weights = variants[i], random.normal(), random.normal(size=3)
        model, curve = [
            ("_ _ _ _ _", [0, w, 2 * w]),
            ("True False _ _ _", [0, w, w]),
            ("FALSE TRUE _ _ _", [0, 0, w]),
            (
                f"_ _ {genotype_weights[0]} {genotype_weights[1]} {genotype_weights[2]}",
                genotype_weights,
            ),
        ][0 if additive else random.integers(4)]
        alleles, dosage = random.random() < 0.5, dosages[i]
        effect = f"{v.alt} {v.ref}" if alleles else f"{v.ref} {v.alt}"
        rows.append(f"{v.rsid} {v.chromosome} {v.position} {effect} {w} {model}")
        effect_dosages.append(dosage if alleles else 2 - dosage)
        curves.append(curve)
    return write_weights(path, rows, MODEL_COLUMNS), compute_expected_score(effect_dosages, curves)


def write_random_scores(random, directory, variants, dosages, count):
    generated = [
        write_random_score(
            random, directory / f"s{i}.tsv", variants, dosages, random.choice([1, 0.9, 0.05]), i % 3
        )
        for i in range(count)
    ]
    return [path for path, _ in generated], np.column_stack([sums for _, sums in generated])


@settings(max_examples=40)
@given(
    suffix=st.sampled_from(FORMATS),
    person_count=st.sampled_from([1, 2, 3, 5, 31, 32, 33, 63, 65, 255, 257]),
    variant_count=st.sampled_from([1, 3, 4, 5, 16, 17, 33, 50, 99]),
    score_count=st.sampled_from([1, 2, 7, 14]),
    seed=st.integers(0, 2**32),
)
def test_sums_equal_a_naive_float64_loop(
    tmp_path_factory, suffix, person_count, variant_count, score_count, seed
):
    random, directory = np.random.default_rng(seed), tmp_path_factory.mktemp("cohort")
    variants = make_snps(variant_count)
    dosages = draw_dosages(random, suffix, (variant_count, person_count))
    dosages[:, 0] = np.nan_to_num(dosages[:, 0])
    paths, expected = write_random_scores(random, directory, variants, dosages, score_count)
    result = score(write_genotypes(directory / "g", suffix, variants, dosages), paths)
    # The constant allows for float32 rounding in a cohort too small to have an SD.
    assert (np.abs(result.sums - expected) <= 1e-5 * expected.std(axis=0) + 3e-6).all()


@pytest.mark.parametrize("suffix", ["bed", "bgen", "pgen"])
def test_batching_spilling_and_threads_do_not_change_a_score(tmp_path, suffix, monkeypatch):
    random, variants = np.random.default_rng(3), make_snps(70)
    dosages = draw_dosages(random, suffix, (70, 17_001))
    genotypes = write_genotypes(tmp_path / "g", suffix, variants, dosages)
    paths, expected = write_random_scores(random, tmp_path, variants, dosages, 19)
    batch = score(genotypes, paths, threads=1).sums
    assert_allclose(batch, expected, atol=1e-5)
    assert_array_equal(score(genotypes, paths, threads=3).sums, batch)
    for column in (0, 1, 18):
        assert_allclose(score(genotypes, paths[column]).sums[:, 0], batch[:, column], atol=1e-12)
    monkeypatch.setattr(spill, "_MAX_MEMORY_BYTES", 0)
    monkeypatch.setattr(summing, "_MAX_CHUNK_VARIANTS", 29)
    monkeypatch.setattr(blocks, "_MAX_VARIANTS", 11)
    assert_allclose(score(genotypes, paths).sums, batch, rtol=0, atol=1e-12)


@pytest.mark.system
@pytest.mark.parametrize("suffix", ["bed", "bgen"])
def test_a_million_variants(tmp_path, suffix):
    """All weights are positive, so the mean is a thousand SDs and rounding would show."""
    random, variants = np.random.default_rng(4), make_snps(1_000_000)
    steps = 255 if suffix == "bgen" else 1
    dosages = random.integers(0, 2 * steps + 1, (len(variants), 37)) / steps
    weights = random.exponential(size=len(variants))
    genotypes = write_genotypes(tmp_path / "g", suffix, variants, dosages)
    result = score(
        genotypes, write_weights(tmp_path / "w.tsv", format_weight_rows(variants, weights))
    )
    expected = weights @ dosages
    assert_allclose(result.sums[:, 0], expected, rtol=0, atol=1e-5 * expected.std())


@pytest.mark.parametrize("suffix", ["vcf", "bcf"])
@pytest.mark.parametrize(
    ("chromosome", "cells", "expected"),
    [
        ("1", "GT:DS 0/1:0.25 1|1 0/1:. ./.:1.5", [0.25, 2, 1, 1.5]),
        ("1", "GT:DP:DS 0/0:9:1e-2 1/1:9:2.000 0/1:9 .:9:0.5", [0.01, 2, 1, 0.5]),
        ("1", "DS 0.5 . 1.5 1", [0.5, 1, 1.5, 1]),
        ("1", "GT 0/0 ./1 1/1 .", [0, 1, 2, 1]),
        ("X", "GT 0 1 0/1 1/1", [0, 2, 1, 2]),
        ("X", "GT:DS 0:0.1 1:0.9 0/1:0.9 .:0.5", [0.2, 1.8, 0.9, 1]),
        ("X", "GT:DS 0:0.2 1:1.8 0/1:0.9 1:2", [0.2, 1.8, 0.9, 2]),
    ],
)
def test_vcf_cells(tmp_path, suffix, chromosome, cells, expected):
    vcf = write_vcf(
        tmp_path / f"g.{suffix}", make_person_ids(4), [f"{chromosome} 5 . A G . . . {cells}"]
    )
    weights = write_weights(tmp_path / "w.tsv", [f"_ {chromosome} 5 G A 1"])
    assert_allclose(score(vcf, weights).sums[:, 0], expected, atol=1e-6)


@given(
    st.lists(
        st.from_regex(r"[01](\.[0-9]{0,20})?([eE]-[0-9])?|\.[0-9]{1,9}", fullmatch=True), min_size=1
    )
)
@settings(max_examples=25)
def test_a_dosage_is_read_as_python_reads_it(tmp_path, numbers):
    cells = " ".join(f"0/1:7:{number}:3" for number in numbers)
    record = f"1 5 . A G . . . GT:DP:DS:GQ {cells}"
    vcf = write_vcf(tmp_path / "g.vcf", make_person_ids(len(numbers)), [record])
    result = score(vcf, write_weights(tmp_path / "w.tsv", ["_ 1 5 G A 1"]))
    assert_allclose(result.sums[:, 0], [*map(float, numbers)], rtol=1e-7)


def test_rare_and_common_variants_in_one_pgen(tmp_path):
    """pgen stores a record in one of several ways, by its frequency and its neighbour."""
    random, variants = np.random.default_rng(7), make_snps(60)
    dosages = random.binomial(2, random.choice([0.002, 0.08, 0.4, 0.99], (60, 1)), (60, 1001))
    dosages[1::7] = dosages[:-1:7]
    paths, expected = write_random_scores(random, tmp_path, variants, dosages, 2)
    genotypes = write_genotypes(tmp_path / "g", "pgen", variants, dosages)
    assert 0 < np.count_nonzero(find_uncompressed_offsets(genotypes)) < 60
    assert_allclose(score(genotypes, paths).sums, expected, atol=1e-12)


@pytest.mark.parametrize("suffix", FORMATS)
def test_excluded_people_do_not_affect_frequencies(tmp_path, suffix):
    ids = ["007", "-1", "b", "c", "gone"]
    genotypes = write_genotypes(tmp_path / "g", suffix, make_snps(1), [[0, 2, 1, NAN, 2]], ids)
    weights = write_weights(tmp_path / "w.tsv", format_weight_rows(make_snps(1), [1]))
    for selection in ({"exclude": ["gone"]}, {"only": ["c", "b", "007", "-1", "stranger"]}):
        result = score(genotypes, weights, **selection)
        assert result.person_ids == ["007", "b", "c"]
        assert result.sums[:, 0].tolist() == [0, 1, 0.5]


def test_a_variant_without_calls_is_unmatched(tmp_path):
    genotypes = write_genotypes(tmp_path / "g", "bed", make_snps(2), [[0, 1], [NAN, NAN]])
    weights = write_weights(tmp_path / "w.tsv", ["_ 1 100 G A 1", "_ 1 200 A G 5"])
    result = score_any_overlap(genotypes, weights)
    assert result.sums[:, 0].tolist() == [0, 1]
    assert count_statuses(result) == {"matched": 1, "no_calls": 1}
    with pytest.raises(CrcriskError, match="1 no calls"):
        score(genotypes, weights)


def test_files_are_joined_by_id_and_partial_scores_are_missing(tmp_path):
    write_genotypes(tmp_path / "chr1", "bgen", make_snps(1), [[0, 1, 2]], ["a", "b", "c"])
    write_genotypes(tmp_path / "chrX", "bed", make_snps(1, "X"), [[2, 1, 0]], ["c", "a", "d"])
    both = write_weights(
        tmp_path / "both.tsv", format_weight_rows(make_snps(1) + make_snps(1, "X"), [1, 10])
    )
    autosomal = write_weights(tmp_path / "one.tsv", format_weight_rows(make_snps(1), [1]))
    result = score(tmp_path, [both, autosomal])
    assert result.person_ids == ["a", "b", "c", "d"]
    assert_array_equal(result.sums.T, [[10, NAN, 22, NAN], [0, 1, 2, NAN]])


@pytest.mark.parametrize("suffix", ["bed", "bgen", "vcf"])
def test_a_reference_reproduces_one_persons_cohort_score(tmp_path, suffix):
    random, variants = np.random.default_rng(6), make_snps(21)
    dosages = random.integers(0, 3, (21, 60)).astype(float)
    dosages[[2, 5, 7], 9] = NAN
    paths, _ = write_random_scores(random, tmp_path, variants, dosages, 4)
    cohort = write_genotypes(tmp_path / "cohort", "pgen", variants[:20], dosages[:20])
    before = score(cohort, paths, ScoringSettings(min_overlap=0.5))
    before.reference.save(tmp_path / "reference.parquet")
    # The person's file omits variant 7, has an extra variant, and swaps the alleles.
    present = [i for i in reversed(range(21)) if i != 7]
    swapped = [Variant("chr1", variants[i].position, ".", "G", "A") for i in present]
    single_person = write_genotypes(
        tmp_path / "new", suffix, swapped, 2 - dosages[present, 9:10], ["p9"]
    )
    after = score(single_person, paths, reference=Reference.load(tmp_path / "reference.parquet"))
    assert after.names == before.names
    assert_allclose(after.sums[0], before.sums[9], atol=1e-12)
    z = (before.sums - before.sums.mean(axis=0)) / before.sums.std(axis=0)
    assert_allclose(after.standardised()[0], z[9], atol=1e-12)


def test_a_reference_rejects_different_weights(tmp_path):
    genotypes = write_genotypes(tmp_path / "g", "bed", make_snps(1), [[0, 1]])
    reference = score(genotypes, write_weights(tmp_path / "w.tsv", ["_ 1 100 G A 1"])).reference
    for changed in ("_ 1 100 G A 2", "_ 1 100 A G 1"):
        with pytest.raises(CrcriskError, match="other weights"):
            score(genotypes, write_weights(tmp_path / "w.tsv", [changed]), reference=reference)
