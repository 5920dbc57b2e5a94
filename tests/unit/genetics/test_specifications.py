"""Forms that the format specifications allow, but that common writers rarely produce."""

import pytest

from crcrisk.errors import CrcriskError
from crcrisk.genetics.scoring.scores import score
from crcrisk.simulate.genotype_files import Variant
from tests.unit.genetics.cohorts import (
    count_statuses,
    format_weight_rows,
    make_person_ids,
    make_snps,
    score_any_overlap,
    write_genotypes,
    write_vcf,
    write_weights,
)


@pytest.mark.parametrize(
    ("suffix", "contents"),
    [
        (".pvar", "#CHROM POS ID REF ALT\n1  100 . A G\n1 200 . A G\n"),
        (".pvar", "#CHROM\tPOS\tID\tREF\tALT\tINFO\n1\t100\t.\tA\tG\tX=a b\n1\t200\t.\tA\tG\t.\n"),
        (".pvar", "1\t.\t100\tG\tA\n1\t.\t200\tG\tA\n"),
        (".psam", "# A remark\n#FID IID\n0 p0\n0 p1\n"),
    ],
)
def test_the_companions_of_a_pgen(tmp_path, suffix, contents):
    path = write_genotypes(tmp_path / "g", "pgen", make_snps(2), [[0, 1], [2, 0]])
    path.with_suffix(suffix).write_text(contents)
    result = score(
        path, write_weights(tmp_path / "w.tsv", format_weight_rows(make_snps(2), [1, 10]))
    )
    assert (result.person_ids, result.sums[:, 0].tolist()) == (["p0", "p1"], [20, 1])


@pytest.mark.parametrize("mode", [b"\x01", b"\x20"])
def test_a_pgen_with_an_external_index_is_rejected(tmp_path, mode):
    path = write_genotypes(tmp_path / "g", "pgen", make_snps(1), [[0, 1]])
    path.write_bytes(b"\x6c\x1b" + mode + bytes(range(20)))
    with pytest.raises(CrcriskError, match="--make-pgen"):
        score(path, write_weights(tmp_path / "w.tsv", format_weight_rows(make_snps(1), [1])))


def write_homozygote(tmp_path, suffix, bases):
    """Write one person's genotypes, in which each record lists only one of `bases`."""
    absent = "0" if suffix == "bed" else "."
    variants = [Variant("1", 100 * i, ".", base, absent) for i, base in enumerate(bases, 1)]
    return write_genotypes(tmp_path / "one", suffix, variants, [[0]] * len(bases))


@pytest.mark.parametrize("suffix", ["bed", "pgen", "bgen", "vcf", "bcf"])
def test_records_that_name_one_allele(tmp_path, suffix):
    rows = ["_ 1 100 G A 1", "_ 1 200 G A 10", "_ 1 300 G A 1", "_ 1 400 A T 1", "_ 1 500 A AT 1"]
    weights = write_weights(tmp_path / "w.tsv", rows)
    result = score_any_overlap(write_homozygote(tmp_path, suffix, "AGCAA"), weights)
    assert result.sums.tolist() == [[20]]
    assert count_statuses(result) == {"matched": 2, "alleles_differ": 2, "ambiguous": 1}


@pytest.mark.parametrize("suffix", ["bed", "pgen", "bgen", "vcf", "bcf"])
def test_a_single_allele_record_is_not_imputed_from_a_reference(tmp_path, suffix):
    cohort = write_genotypes(tmp_path / "g", "bed", make_snps(2), [[0, 1, 2], [2, 1, 1]])
    weights = write_weights(tmp_path / "w.tsv", format_weight_rows(make_snps(2), [1, 10]))
    before = score(cohort, weights)
    after = score(write_homozygote(tmp_path, suffix, "AG"), weights, reference=before.reference)
    assert after.sums[0, 0] == before.sums[0, 0] == 20


@pytest.mark.parametrize("suffix", ["vcf", "bcf"])
def test_a_snp_in_one_record_with_a_deletion(tmp_path, suffix):
    record = "1 100 . ATT GTT,AT . . . GT 0/1 1/1 0/2"
    path = write_vcf(tmp_path / f"g.{suffix}", make_person_ids(3), [record])
    weights = write_weights(tmp_path / "w.tsv", ["_ 1 100 G A 1", "_ 1 100 A AT 10"])
    assert score(path, weights).sums[:, 0].tolist() == [1, 2, 10]
