"""Every reader normalizes an id to the same value."""

import pytest

from crcrisk.errors import CrcriskError
from crcrisk.genetics.genotypes.dataset import GenotypeDataset
from crcrisk.sources.id_lists import read_id_list
from crcrisk.sources.ukb.blocks import read_blocks
from crcrisk.sources.ukb.headers import read_header
from crcrisk.tables.reader import read_table
from tests.unit.genetics.cohorts import make_snps, write_genotypes


def write_ids(directory, cell, header="eid,note\n"):
    quoted = cell.replace('"', '""')
    (directory / "ids.csv").write_text(f'{header}5,\n"{quoted}",\n', "utf-8")
    return directory / "ids.csv"


def read_from_table(directory, cell):
    return read_table(write_ids(directory, cell), ["eid"]).read_ids("eid").tolist()


def read_from_extract(directory, cell):
    (block,) = read_blocks(read_header(write_ids(directory, cell)), ["eid"])
    return block["eid"].parse_distinct_ids().take(block["eid"].indices).to_pylist()


def read_from_list(directory, cell):
    return read_id_list(write_ids(directory, cell))


def read_from_headerless_list(directory, cell):
    return read_id_list(write_ids(directory, cell, header=""))


def read_from_genotypes(directory, cell):
    path = write_genotypes(directory / "g", "vcf", make_snps(1), [[0, 1]], ["5", "other"])
    path.write_text(path.read_text().replace("\tother", f"\t{cell}"), "utf-8")
    return GenotypeDataset([path]).person_ids


READERS = [
    read_from_table,
    read_from_extract,
    read_from_list,
    read_from_headerless_list,
    read_from_genotypes,
]
VARIANTS = [
    *("1000011", "1000011.0", "1000011,00", "1000011.000", "1,000,011", "1,000,011.00"),
    *("1.000.011,00", "1'000'011", "1 000 011", "1\u202f000\u202f011", "\uff11000011"),
    *("1000011\xa0", "\u200b1000011", "'1000011", '="1000011"'),
]


@pytest.mark.parametrize("reader", READERS)
def test_spreadsheet_formats_of_an_id_are_one_person(tmp_path, reader):
    actual = {variant: reader(tmp_path, variant) for variant in VARIANTS}
    assert actual == {variant: ["5", "1000011"] for variant in VARIANTS}


@pytest.mark.parametrize("reader", READERS)
def test_other_ids_stay_as_written(tmp_path, reader):
    for written in ("007", "Ab-1_2", "A.0", "1.2.3", "12.10", "12E45"):
        assert reader(tmp_path, written) == ["5", written]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("cell", ["1e+06", "1.00001E+06", "12.345", "12,345", "101,102,103"])
def test_an_ambiguous_id_is_rejected_without_quoting_it(tmp_path, reader, cell):
    with pytest.raises(CrcriskError, match=r"scientific notation|one id a line") as raised:
        reader(tmp_path, cell)
    assert cell not in str(raised.value)
