"""Where DuckDB may put the records that don't fit in memory."""

import duckdb
import pytest

import crcrisk
from crcrisk.engine.sql import database
from tests.projects import create_ukb_project


def test_a_connection_with_no_folder_of_its_own_does_not_spill(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    connection = database.open_connection(memory_limit="30MB", threads=1)
    with connection, pytest.raises(duckdb.OutOfMemoryException):
        connection.execute("create table big as select md5(i::varchar) from range(2000000) r(i)")


def test_a_query_of_the_draft_spills_into_the_store(tmp_path):
    root = create_ukb_project(tmp_path)
    answer = crcrisk.sql("select current_setting('temp_directory') as folder", root, draft=True)
    assert answer.folder[0].startswith(str(root / ".crcrisk" / "store" / "scratch"))
