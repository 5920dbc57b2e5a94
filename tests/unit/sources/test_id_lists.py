import openpyxl
import pytest

from crcrisk.errors import CrcriskError
from crcrisk.sources.id_lists import read_id_list
from tests.integration.sources.loaded_project import load_project, write_csv_files


@pytest.fixture
def read_list(tmp_path):
    def write_and_read(text, genotyped=frozenset()):
        (tmp_path / "ids.txt").write_text(text, "utf-8")
        return read_id_list(tmp_path / "ids.txt", genotyped)

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "1000011\n1000022\n",
        "1000011,\n1000022,\n",
        "1000011 1000011\n1000022 1000022\n",
        "0\t1000011\n0\t1000022\n",
        "#FID\tIID\nF1\t1000011\nF1\t1000022\n",
        "FID IID\nF1 1000011\nF1 1000022\n",
        "1000011 2020-01-01\n1000022\n",
        "01/02/2020 10:30,1000011\n27/03/2021 09:00,1000022\n",
        "Reason,EID\nasked twice,1000011\n,1000022\n",
        "eid date\n1000011 2020-01-01\n1000022 01-Feb-2020\n",
        "id,eid\n1,1000011\n2,1000022\n",
        "People who expected\n\n1000011\n1000022\n",
        '"1,000,011"\n"1,000,022"\n',
        "eid\n1 000 011\n1.000.022\n",
        "1\u202f000\u202f011\t2020-01-01\n1'000'022\t2020-01-01\n",
        "1000011.0 1000011.0\n1000022.0 2020-01-01\n",
        "1000011.00\n1000022.0\n",
    ],
)
def test_each_layout_gives_the_ids(read_list, text):
    assert read_list(text) == ["1000011", "1000022"]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("F1\t1000011\n", 1),
        ("1000011,1000022,1000033\n", 1),
        ("1000011\n1000022 1000033\n", 2),
        ("1000011\n1000022;1000033\n", 2),
        ("1000011 moved away\n", 1),
        ("101 102 103\n", 1),
        ("1,000,011\n", 1),
        ("fam ann\nfam bob\n", 1),
        ("eid\n1000011\n1000022,1000033\n", 3),
        ("eid\n1000011 2020-01-01\n", 2),
        ("eid,date\n1000011 (died),2020-01-01\n", 2),
        ("eid,date\n1000011 1000022,2020-01-01\n", 2),
    ],
)
def test_a_line_that_could_mean_several_people_is_rejected_unquoted(read_list, text, line):
    with pytest.raises(CrcriskError, match=f"ids.txt, line {line}.*one id a line") as raised:
        read_list(text)
    assert "10000" not in str(raised.value).partition("ids.txt")[2]


@pytest.mark.parametrize("header", ["", "eid\n"])
@pytest.mark.parametrize(("cell", "problem"), [("#N/A", "missing"), ("#REF!", "error")])
def test_a_line_that_lost_its_id_is_rejected(read_list, header, cell, problem):
    with pytest.raises(CrcriskError, match=f"line {3 if header else 2}.*{problem}"):
        read_list(f"{header}1000011\n{cell}\n")


def test_known_people_show_which_column_holds_the_ids(read_list):
    assert read_list("F1\t1000011\nF1\t1000022\n", {"1000011"}) == ["1000011", "1000022"]


def test_an_id_may_hold_spaces_in_a_table(read_list):
    assert read_list("person_id,date\nAB 123,2020-01-01\n") == ["AB 123"]


@pytest.mark.parametrize("text", ["", "\n", "\ufeff", " \r\n\r\n", "eid\n"])
def test_an_empty_list_is_nobody(read_list, text):
    assert read_list(text) == []


def test_an_empty_sheet_does_not_hide_the_list(tmp_path):
    book = openpyxl.Workbook()
    book.create_sheet().append([1000011])
    book.save(tmp_path / "ids.xlsx")
    assert read_id_list(tmp_path / "ids.xlsx") == ["1000011"]


@pytest.mark.parametrize(("listed", "expected"), [("11 11", [("12",)]), ("", [("11",), ("12",)])])
def test_a_project_drops_those_on_a_plink_list(tmp_path, listed, expected):
    directory = write_csv_files(
        tmp_path / "in", people="person_id,sex\n11,F\n12,M", withdrawals=listed
    )
    assert (
        load_project(tmp_path, tables=directory)("select person_id from records.people") == expected
    )


@pytest.mark.parametrize("listed", ["7", "AB1"])
def test_a_withdrawal_that_lost_its_zeros_or_capitals_is_rejected(tmp_path, listed):
    people = "person_id,sex\n007,F\nab1,M"
    directory = write_csv_files(tmp_path / "in", people=people, withdrawals=listed)
    with pytest.raises(CrcriskError, match="1 of its ids differ only in capitals or leading zeros"):
        load_project(tmp_path, tables=directory)("from records.load_report")


def test_people_whose_ids_differ_in_zeros_withdraw_apart(tmp_path):
    directory = write_csv_files(
        tmp_path / "in", people="person_id,sex\n007,F\n7,M", withdrawals="7"
    )
    assert load_project(tmp_path, tables=directory)("select person_id from records.people") == [
        ("007",)
    ]
