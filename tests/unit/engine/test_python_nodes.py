"""Nodes in a project's `python/` directory."""

import pytest

from crcrisk.engine.execution.lineage import compute_lineage_edges
from crcrisk.errors import CrcriskError
from crcrisk.project.python_nodes import load_python_nodes
from tests.projects import replace_in_file, write_files
from tests.unit.engine.conftest import build_all, read_table

TEMPLATE = """\
from crcrisk import python_node

@python_node(inputs=["shop.fruit"], outputs=["custom.prices"])
def compute_prices(context):
    "Prices with tax."
    import tax_rates
    fruit = context.read_table("shop.fruit")
    {}
"""
RETURN_PRICES = (
    'return {"custom.prices": fruit.groupby("name")[["pence"]].sum() * tax_rates.FACTOR}'
)


@pytest.fixture
def load_builder(create_builder, tmp_path):
    def load_builder(statement=None):
        if statement:
            files = {"prices.py": TEMPLATE.format(statement), "tax_rates.py": "FACTOR = 2\n"}
            write_files(tmp_path / "python", files)
        sql = {"custom/total.sql": "select sum(pence)::int as pence from custom.prices"}
        return create_builder(sql, load_python_nodes(tmp_path))

    return load_builder


def test_a_node_has_a_description_lineage_and_its_index_columns(load_builder):
    builder = load_builder(RETURN_PRICES)
    build_all(builder)
    assert read_table(builder, "custom.prices") == [("apple", 60), ("mango", 240)]
    assert builder.graph.tables["custom.prices"].description == "Prices with tax."
    edges = compute_lineage_edges(builder, builder.graph.producer["custom.prices"])
    assert ("custom.prices", "pence", "shop.fruit", "pence", "value") in edges


def test_only_an_edit_to_an_imported_module_rebuilds_the_node(load_builder, tmp_path):
    build_all(load_builder(RETURN_PRICES))
    write_files(tmp_path, {"python/unrelated.py": "X = 1\n"})
    assert build_all(load_builder()) == set()
    replace_in_file(tmp_path / "python/tax_rates.py", "2", "3")
    builder = load_builder()
    assert build_all(builder) == {"custom.prices", "custom.total"}
    assert read_table(builder, "custom.total") == [(450,)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("raise ValueError(fruit.name[0])", "ValueError in prices.py, line 8"),
        ("fruit.name.astype(int)", "ValueError in prices.py, line 8"),
        ("open(fruit.name[0])", "FileNotFoundError in prices.py, line 8"),
        ("raise SystemExit(fruit.name[0])", "SystemExit in prices.py, line 8"),
        ("context.connection.sql(f'select {fruit.name[0]}')", "BinderException in prices.py"),
        ("context.connection.sql('from shop.cheap')", "in prices.py, line 8"),
        ("return {'custom.prices': f'select {fruit.name[0]}'}", "custom.prices"),
        ("context.read_table('shop.cheap')", r"not in its `inputs` \(shop.fruit\)"),
        ("return {'custom.price': fruit}", "Did you mean 'custom.prices'"),
        ("return None", "returned no data frame for custom.prices"),
        ("return (", r"python/prices.py, line 8: '\(' was never closed"),
    ],
)
def test_an_error_is_located_and_quotes_no_record(load_builder, statement, message):
    with pytest.raises(CrcriskError, match=message) as caught:
        build_all(load_builder(statement))
    assert "apple" not in str(caught.value)


def test_a_node_may_be_imported_but_not_defined_twice(tmp_path):
    source = TEMPLATE.format(RETURN_PRICES)
    write_files(tmp_path / "python", {"a.py": source, "b.py": "from a import compute_prices\n"})
    assert [node.name for node in load_python_nodes(tmp_path)] == ["custom.prices"]
    write_files(tmp_path / "python", {"b.py": source})
    with pytest.raises(CrcriskError, match=r"python/a.py and python/b.py both define"):
        load_python_nodes(tmp_path)
