import numpy as np
import pandas as pd
import pytest

from crcrisk.errors import CrcriskError
from crcrisk.tables.reader import read_table
from crcrisk.tables.writer import replace_atomically, write_table


@pytest.mark.parametrize("suffix", ["csv", "tsv", "tsv.gz", "parquet"])
def test_what_is_written_reads_back_the_same(tmp_path, suffix):
    frame = pd.DataFrame(
        {
            "id": ["007", 'a,"b"\tc', "=1+1"],
            "x": [0.1 + 0.2, np.nan, -5e-324],
            "day": pd.to_datetime(["2020-02-01", None, "1950-12-31"]),
        }
    )
    write_table(frame, tmp_path / "new" / f"t.{suffix}")
    table = read_table(tmp_path / "new" / f"t.{suffix}")
    assert table.read_ids("id").tolist() == frame["id"].tolist()
    np.testing.assert_array_equal(table.read_numbers("x"), frame["x"])
    np.testing.assert_array_equal(table.read_dates("day"), frame["day"])


def test_formulas_are_escaped_and_numbers_are_unchanged(tmp_path):
    cells = ["=1+1", " @sum(a1)", "+a1", "-1+a1", "-1.5e-3", "-", "a=b"]
    write_table(pd.DataFrame({"=head": cells}), tmp_path / "t.tsv")
    expected = ["'=head", "'=1+1", "' @sum(a1)", "'+a1", "'-1+a1", "-1.5e-3", "-", "a=b"]
    assert (tmp_path / "t.tsv").read_text().splitlines() == expected


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replace_atomically(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "t.csv").touch(0o600)
    write_table(pd.DataFrame({"a": [1]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").stat().st_mode & 0o777 == 0o600


def test_an_input_is_not_overwritten_through_a_link(tmp_path):
    (tmp_path / "in.csv").write_text("data")
    (tmp_path / "out.csv").symlink_to("in.csv")
    with pytest.raises(CrcriskError, match="also an input"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "out.csv", inputs=[tmp_path / "in.csv"])


def test_an_unknown_suffix_is_rejected(tmp_path):
    with pytest.raises(CrcriskError, match="End it in"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "t.docx")


@pytest.mark.parametrize("kind", ["str", "category"])
def test_text_and_categories_are_written_alike(tmp_path, kind):
    frame = pd.DataFrame({"a": ["=1+1", None, "-2", "x,y"], "b": [None] * 4}, dtype="str")
    write_table(frame.astype(kind), tmp_path / "some.csv")
    assert (tmp_path / "some.csv").read_text() == 'a,b\n"\'=1+1",\n,\n"-2",\n"x,y",\n'
    write_table(frame.astype(kind)[:0], tmp_path / "none.csv")
    assert (tmp_path / "none.csv").read_text() == "a,b\n"
