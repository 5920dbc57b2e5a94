import pytest

import crcrisk
from tests.doc_examples import read_fences
from tests.reference_pages import GENERATORS, REFERENCE_DIRECTORY, generate_tables, render_page


@pytest.mark.parametrize("name", GENERATORS)
def test_page_is_current(name):
    expected = render_page(name, GENERATORS[name]())
    assert (REFERENCE_DIRECTORY / name).read_text() == expected, "run `make docs`"


def test_table_reference_is_current(released_project):
    expected = render_page("tables.md", generate_tables(released_project))
    assert (REFERENCE_DIRECTORY / "tables.md").read_text() == expected, "run `make docs`"


def test_each_example_query_returns_rows(released_project):
    queries = read_fences(REFERENCE_DIRECTORY / "tables.md")[0].text.split(";")[:-1]
    assert len(queries) >= 12
    for query in queries:
        assert len(crcrisk.sql(query, released_project)), query
