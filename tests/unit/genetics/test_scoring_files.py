import gzip

import pandas as pd
import pytest

from crcrisk.errors import CrcriskError
from crcrisk.genetics import files
from crcrisk.genetics.records import EffectModel
from crcrisk.genetics.scoring.scores import score
from crcrisk.genetics.weights.scoring_file import read_scoring_file
from tests.unit.genetics.cohorts import (
    COLUMNS,
    count_statuses,
    make_snps,
    score_any_overlap,
    write_genotypes,
    write_weights,
)


@pytest.fixture
def genotypes(tmp_path):
    return write_genotypes(tmp_path / "g", "bed", make_snps(2), [[0, 1], [2, 0]])


@pytest.mark.parametrize(
    "contents",
    [
        "ID\tEA\tbeta\n1:100:A:G\tG\t0.5\nchr1:200\tA\t2\n",
        "ID,EA,beta\nchr1_100_A_G_b37,G,0.5\n1-200-A-G,A,2\n",
        "1:100_A_G G 0.5\n1:200[b37]A,G A 2\n",
        "1\trs100\t100\tG\tA\t5.0e-01\n1\trs101\t200\tA\tG\t2.0e+00\n",
        "MarkerName\tAllele1\tAllele2\tEffect\nrs100\tg\ta\t0.5\nrs101\ta\tg\t2\n",
        "CHROM GENPOS ID ALLELE0 ALLELE1 BETA\n1 100 . A G 0.5\n1 200 . G A 2\n",
        "Id Name Chrom Position A1 A2 A1Effect\n1 rs100 1 100 G A 0.5\n2 rs101 1 200 A G 2\n",
        "Predictor A1 A2 Centre Effect1\nrs100 G A 1 0.5\nrs101 A G 1 2\n",
        "SNP,EA,effect_weight_crc\nrs100,G,0.5\nrs101,A,2\n",
        "SNP,EA,beta\nrs100,G,0.5\nrs101,A,2\n",
        "Chr;Position;Effect allele;Weight\r\n1;100;G;0,5\r\n1;200;A;2\r\n",
        "rs100\tG\t0.5\nrs101\tA\t2\n",
        "rs100 G 0.5\r\nrs101  A 2\r\n",
        "SNP\tEA\tWeight\teffect_weight\nrs100\tG\t900\t0.5\nrs101\tA\t900\t2\n",
        "SNP  EA  beta\nrs100  G  0.5\nrs101  A  2\n",
        "SNP\tA1\tA2\tBETA\nrs100\tG\tA\t0.5\nrs101\tA\tG\t2\n",
        '\ufeff#pgs_name=x\t\t\nrsID\teffect_allele\teffect_weight\r\n"rs100"\t"G"\t5E-1\r\n'
        " rs101 \t A\t2\r\n\t\t\r\n",
        "#CHROM\tPOS\tEA\tWEIGHT\n1\t100\tG\t0.5\n1\t200\tA\t2\n",
    ],
)
def test_weight_table_layouts(genotypes, tmp_path, contents):
    (tmp_path / "my.weights.txt").write_bytes(contents.encode())
    result = score(genotypes, tmp_path / "my.weights.txt")
    assert (result.names, result.sums[:, 0].tolist()) == (["my.weights"], [0, 4.5])


def test_workbook(genotypes, tmp_path):
    table = pd.DataFrame({"chr": 1, "pos": [100, 200], "EA": ["G", "A"], "beta": [0.5, 2]})
    table.to_excel(tmp_path / "w.xlsx", index=False)
    assert score(genotypes, tmp_path / "w.xlsx").sums[:, 0].tolist() == [0, 4.5]


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize(
    "contents",
    [
        "rsID,EA,effect_weight_a,effect_weight_PGS000007\nrs100,G,1,10\nrs101,G,,100\n",
        "rsID,EA,weight,accession\nrs100,G,1,a\nrs100,G,10,PGS000007\nrs101,G,100,PGS000007\n",
    ],
)
def test_several_scores_in_one_file(genotypes, tmp_path, contents, delimiter):
    (tmp_path / "w.txt").write_text(contents.replace(",", delimiter))
    result = score(genotypes, tmp_path / "w.txt")
    assert result.to_frame().iloc[:, 1:].to_dict("list") == {"w_a": [0, 1], "PGS000007": [200, 10]}
    assert result.matching.overlap.tolist() == [1, 1]


def test_a_positional_id_supplies_the_other_allele(genotypes, tmp_path):
    rows = ["1:100:A:G A 1", "1:200:A:C A 10"]
    result = score_any_overlap(genotypes, write_weights(tmp_path / "w.tsv", rows, "ID EA beta"))
    assert result.sums[:, 0].tolist() == [2, 1]
    assert count_statuses(result) == {"matched": 1, "alleles_differ": 1}


def test_a_failed_harmonisation_never_falls_back_to_the_authors_position(genotypes, tmp_path):
    rows = ["_ 1 200 G _ 1 1 100 A", "_ 1 200 G A 10 _ _ _"]
    path = write_weights(tmp_path / "w.tsv", rows, f"{COLUMNS} hm_chr hm_pos hm_inferOtherAllele")
    result = score_any_overlap(genotypes, path)
    assert result.sums[:, 0].tolist() == [0, 1]
    assert count_statuses(result) == {"matched": 1, "no_location": 1}


@pytest.mark.parametrize(
    ("columns", "rows", "message"),
    [
        ("rsID effect_allele OR", ["rs1 A 1.2"], "their logarithms"),
        ("chr_name effect_allele effect_weight", ["1 A 1"], "needs a column 'rsID'"),
        ("rsID allele effect_weight", ["rs1 A 1"], "no column 'effect_allele'"),
        (COLUMNS, [], "no rows"),
        ("SNP EA Weight beta", ["rs1 A 5000 0.1"], "'Weight' and 'beta' could each"),
        ("chr pos_grch37 pos_grch38 EA beta", ["1 1 2 A 1"], "column 'chr_position'"),
        ("rs1 A 0.3 0.1", ["rs2 A 0.3 0.1"], "no header that is understood"),
        (f"{COLUMNS} is_dominant", ["rs1 1 1 A G 1 maybe"], "True or False"),
        ("SNP Allele1 Allele2 BETA", ["rs1 A G 1"], "no column 'effect_allele'"),
    ],
)
def test_unusable_files_are_rejected_with_the_cause(tmp_path, columns, rows, message):
    with pytest.raises(CrcriskError, match=message):
        read_scoring_file(write_weights(tmp_path / "w.tsv", rows, columns))


def test_names_and_metadata(genotypes, tmp_path):
    header = "#pgs_id=PGS9\n#trait_efo=EFO_1, EFO_2\n#license=CC BY\n#HmPOS_build=GRCh38\n"
    first = write_weights(tmp_path / "a.txt", ["_ 1 100 G A 1"], header=header)
    row = score(genotypes, first).matching.iloc[0]
    assert row[["score", "trait_ids", "licence", "genome_build"]].tolist() == [
        "PGS9", "EFO_1|EFO_2", "CC BY", "GRCh38",
    ]  # fmt: skip
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(first.read_bytes()))
    assert score(genotypes, [tmp_path, first]).names == ["a", "b"]


def test_every_catalog_sample_is_read_to_its_last_row(shared_data):
    directory = shared_data / "scores/catalog"
    paths = files.find_scoring_files([directory / name for name in ("colorectal", "other", "odd")])
    for path in (path for path in paths if path.name != "invalid_scorefile.txt"):
        contents = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        lines = [line for line in contents.splitlines() if line.strip() and line[:1] != b"#"]
        assert len(read_scoring_file(path)[0].rows) == len(lines) - 1, path.name
    old, new = (
        read_scoring_file(directory / n)[0]
        for n in ("odd/PGS000001.v1.txt.gz", "other/PGS000001.txt.gz")
    )
    assert old.rows.tolist() == new.rows.tolist()
    assert (old.header.pgs_id, old.header.rows_declared) == ("PGS000001", 77)
    boosted = read_scoring_file(directory / "odd/PGS004255_hmPOS_GRCh38.txt.gz")[0]
    assert (boosted.rows["model"] == EffectModel.PER_GENOTYPE).all()


def test_finding_files(tmp_path):
    names = ["c10.bed", "c2.bed", "c2.bim", "c2.fam", "c10.pgen", "c10.pvar.zst", "c10.psam"]
    names += ["ukb_c1_v3.bgen", "ukb_c1_v3.bgen.bgi", "ukb_c7_v3_s48.sample", "ukb_cX_v3.sample"]
    for name in names:
        (tmp_path / name).touch()

    def list_names(paths):
        return [path.name for path in paths]

    assert list_names(files.find_genotype_files(tmp_path)) == [
        "c2.bed",
        "c10.pgen",
        "ukb_c1_v3.bgen",
    ]
    for path_spec in ("c2", "c2.bim", "c?.bed"):
        assert list_names(files.find_genotype_files(tmp_path / path_spec)) == ["c2.bed"]
    assert list_names(files.list_input_files(tmp_path / "c10")) == names[4:7]
    assert list_names(files.list_input_files(tmp_path / "ukb*.bgen")) == names[7:10]
    with pytest.raises(CrcriskError, match="Found no genotype file"):
        files.find_genotype_files(tmp_path / "c3")
