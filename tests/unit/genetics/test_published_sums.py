"""Sums and match logs from plink2 and the PGS Catalog's own tools."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bgen import BgenReader
from numpy.testing import assert_allclose

from crcrisk.genetics.scoring.reference import Reference
from crcrisk.genetics.scoring.scores import score
from tests.unit.genetics.cohorts import score_any_overlap, write_weights

DATA_DIRECTORY = Path(__file__).parent / "data"
THOUSAND = ["bed", "pgen", "phased.bgen", "unphased.bgen", "vcf.gz"]
HAPMAP_SCORES = {
    "PGS000001_hmPOS_GRCh37": "other/PGS000001_hmPOS_GRCh37.txt.gz",
    "PGS000802_hmPOS_GRCh37": "colorectal/PGS000802_hmPOS_GRCh37.txt",
    "PGS000899": "other/PGS000899.txt.gz",
    "PGS000957": "other/PGS000957.txt.gz",
    "PGS000958": "other/PGS000958.txt.gz",
    "PRSweb_Huyghe": "colorectal/PRSWEB_PHECODE153_CRC-Huyghe_PT_UKB_20200608.txt",
}


def assert_sums(result, expected, tolerance=1e-5):
    """plink2 prints six significant digits."""
    assert result.person_ids == expected.index.tolist()
    assert_allclose(result.sums.squeeze(), expected, rtol=0, atol=tolerance)


def assert_same_log(actual, expected_log):
    actual = actual[actual.fate.isin(["matched", "ambiguous"])]
    expected_log = expected_log[expected_log.best_match].sort_values("row_nr")
    assert (actual.row - 1).tolist() == expected_log.row_nr.tolist()
    assert (
        actual.fate.tolist() == expected_log.match_status.replace("excluded", "ambiguous").tolist()
    )
    assert actual.effect_allele.tolist() == expected_log.matched_effect_allele.tolist()
    assert actual.strand_flipped.tolist() == expected_log.match_flipped.tolist()


def read_expected_table(path):
    return pd.read_csv(path, sep="\t", index_col=0)


@pytest.mark.parametrize("suffix", ["vcf", "bcf", "bed", "pgen", "bgen"])
def test_files_that_plink2_wrote_give_its_sums(suffix):
    """made.vcf is random, with indels, missing calls and haploid males. plink2 2.00a3.5 converted
    it (the BGEN is 1.3, 13 bits; bcftools made the BCF) and scored it with `cols=scoresums`."""
    result = score(DATA_DIRECTORY / f"made.{suffix}", DATA_DIRECTORY / "weights.tsv")
    assert_sums(result, read_expected_table(DATA_DIRECTORY / "plink2_sums.tsv").SCORE1_SUM)


@pytest.fixture(scope="module")
def thousand(shared_data, tmp_path_factory):
    directory = shared_data / "genotypes/1000g"
    all_chromosomes = shared_data / "scores/catalog/other/PGS001229_GRCh38.normalised.txt.gz"
    autosomal = tmp_path_factory.mktemp("weights") / "autosomal.txt"
    lines = gzip.decompress(all_chromosomes.read_bytes()).splitlines(keepends=True)
    autosomal.write_bytes(b"".join(line for line in lines if not line.startswith(b"X")))
    return (
        directory,
        all_chromosomes,
        autosomal,
        read_expected_table(directory / "expected/PGS001229.sums.tsv"),
    )


@pytest.mark.parametrize("suffix", THOUSAND)
def test_1000_genomes_in_every_format(thousand, suffix, tmp_path):
    directory, all_chromosomes, autosomal, expected = thousand
    genotypes = directory / f"tiny1000G.{suffix}"
    with_x = score_any_overlap(genotypes, all_chromosomes, match_log=tmp_path / "log.parquet")
    assert_sums(with_x, expected.withX_male_0_2)
    expected_log = pd.read_csv(directory / "expected/PGS001229.match_log.csv.gz")
    assert_same_log(pd.read_parquet(tmp_path / "log.parquet"), expected_log)
    counts = with_x.matching.loc[0, ["rows_read", "matched", "ambiguous", "strand_flipped"]]
    assert counts.tolist() == [51209, 920, 66, 3]
    autosomes = score_any_overlap(genotypes, autosomal)
    assert_sums(autosomes, expected.autosomes)
    with_ambiguous = score_any_overlap(genotypes, autosomal, keep_ambiguous=True)
    assert_sums(with_ambiguous, expected.autosomes_keep_ambiguous)
    is_male = read_expected_table(directory / "tiny1000G.psam").SEX == 1
    halved = with_x.sums[:, 0] - is_male * (with_x.sums - autosomes.sums)[:, 0] / 2
    assert_allclose(halved, expected.withX_male_0_1, atol=1e-5)


def test_missing_calls(thousand, tmp_path):
    directory, _, weights, expected = thousand
    imputed = score_any_overlap(directory / "missing.bgen", weights, match_log=tmp_path / "log.csv")
    assert_sums(imputed, expected.missing_mean_imputed)
    # A missing call adds nothing if the reference says that nobody has the effect allele.
    log, reference = pd.read_csv(tmp_path / "log.csv").query("fate == 'matched'"), imputed.reference
    reference.save(tmp_path / "reference.parquet")
    saved = pd.read_parquet(tmp_path / "reference.parquet").merge(log, "left", "position")
    means = np.where(saved.allele == saved.effect_allele, 0.0, 2.0)
    zero_reference = Reference(reference.variants, means, reference.scaling, reference.settings)
    assert_sums(
        score(directory / "missing.bgen", weights, reference=zero_reference),
        expected.missing_as_zero,
    )


@pytest.mark.parametrize("setting", ["default", "keep_ambiguous"])
def test_six_scores_on_a_bcf_for_each_chromosome(shared_data, setting, tmp_path):
    directory = shared_data / "genotypes/hapmap"
    paths = [shared_data / "scores/catalog" / name for name in HAPMAP_SCORES.values()]
    result = score_any_overlap(
        directory, paths, keep_ambiguous=setting != "default", match_log=tmp_path / "log.parquet"
    )
    assert_sums(
        result, read_expected_table(directory / f"expected/{setting}.sums.tsv")[[*HAPMAP_SCORES]]
    )
    actual = pd.read_parquet(tmp_path / "log.parquet")
    expected_log = pd.read_csv(directory / f"expected/{setting}.match_log.csv.gz")
    for name, accession in zip(result.names, HAPMAP_SCORES, strict=True):
        assert_same_log(
            actual[actual.score == name], expected_log[expected_log.accession == accession]
        )


@pytest.mark.parametrize(
    ("name", "column", "tolerance"),
    [
        ("dosage.pgen", "plink2_8bits", 1e-5),
        # plink2 rounds every dosage to 1/16384 as it imports, which moves its sums. We do not.
        ("8bits.bgen", "plink2_8bits", 1e-4),
        ("dosage.vcf.gz", "plink2_vcf_DS", 1e-4),
        ("16bits.zstd.bgen", "plink2_16bits.zstd", 1e-4),
        ("v11.bgen", "plink2_v11", 1e-4),
        ("16bits.zstd.bgen", "from_gen_text", 1e-4),
    ],
)
def test_fractional_dosages(shared_data, name, column, tolerance):
    directory = shared_data / "genotypes/bgen-example"
    result = score(directory / f"example.{name}", directory / "example.weights.txt")
    assert_sums(
        result, read_expected_table(directory / "expected/example.sums.tsv")[column], tolerance
    )


def test_weights_on_the_reference_allele_are_not_negated(shared_data):
    """pgs-calc negates them, which lowers everyone's sum by twice their total."""
    directory = shared_data / "genotypes/minimac-style"
    expected = read_expected_table(directory / "expected/test.scores.sums.tsv")
    result = score_any_overlap(directory / "test.chr*.vcf", directory / "test.scores.csv")
    assert_sums(result, expected.effect_allele_sum)
    assert_sums(result, expected.pgs_calc_published + 38)


def test_split_site_with_a_chr_prefix_and_a_surplus_field(shared_data, tmp_path):
    rows = ["_ 20 63244 G A 1", "_ 20 63244 C A 10", "_ 20 6324422 G A 100"]
    vcf = shared_data / "genotypes/minimac-style/single.hg38.vcf"
    assert score(vcf, write_weights(tmp_path / "w.tsv", rows)).sums == pytest.approx(31.9)


def test_mixed_ploidy_and_many_alleles_agree_with_the_published_vcf(shared_data, tmp_path):
    directory = shared_data / "genotypes/bgen-example"
    records = [line.split() for line in (directory / "complex.vcf").read_text().splitlines()[5:]]
    sites = [(r[2], r[1], alt) for r in records for alt in r[4].split(",")]
    paths = [
        write_weights(tmp_path / f"{i}.tsv", [f"{name} 1 {position} {alt} A 1"])
        for i, (name, position, alt) in enumerate(sites)
        if position != "7"  # The two files disagree on where M6 is.
    ]
    bgen, vcf = (
        score(directory / name, paths).to_frame() for name in ("complex.bgen", "complex.vcf")
    )
    pd.testing.assert_frame_equal(bgen, vcf, atol=1e-6)
    assert vcf.iloc[:, -1].tolist() == [0, 0.5, 1, 1.5]


@pytest.mark.parametrize("name", ["haplotypes.bgen", "example.16bits.zstd.bgen"])
def test_bgen_decoding_agrees_with_the_bgen_library(shared_data, name, tmp_path):
    path = shared_data / "genotypes/bgen-example" / name
    with BgenReader(path) as reader:
        variants = [reader[i] for i in range(4)]
        rows = [f"{v.rsid} {v.chrom} {v.pos} {v.alleles[1]} {v.alleles[0]} 1" for v in variants]
        expected = sum(v.alt_dosage for v in variants)
    result = score(path, write_weights(tmp_path / "w.tsv", rows))
    called = ~np.isnan(expected)
    assert_allclose(result.sums[called, 0], expected[called], atol=1e-6)
