"""A small graph with no clinical content: one CSV loader and the SQL files of a test."""

import pytest

from crcrisk.engine.execution.builder import Builder
from crcrisk.engine.graph.graph import Graph
from crcrisk.engine.model.node import python_node
from crcrisk.engine.model.table import Column, Table
from crcrisk.engine.sql.directories import read_sql_directories
from crcrisk.engine.storage.store import Store
from tests.projects import write_files

FRUIT = Table(
    "shop.fruit",
    "Fruit.",
    {"name": Column("VARCHAR", "Name."), "pence": Column("INTEGER", "Price.")},
)
CHEAP = "-- Cheap fruit.\n-- key: name\nselect name, pence\nfrom shop.fruit\nwhere pence < 50\n"


def load_fruit(context):
    lines = context.node.paths[0].read_text().split()
    return [dict(zip(FRUIT.columns, line.split(","), strict=True)) for line in lines]


def list_stale(builder):
    return [node.name for node in builder.graph.nodes if not builder.is_fresh(node)]


def build_all(builder):
    """Build every table, and return the names of the nodes that were computed."""
    builder.build_and_check(builder.graph.tables)
    return builder.computed_nodes


def read_table(builder, table):
    builder.attach_tables([table])
    return builder.connection.sql(f"from {table} order by all").fetchall()


@pytest.fixture
def create_builder(tmp_path):
    def create_builder(sql=None, nodes=(), load=load_fruit, **options):
        write_files(tmp_path / "sql", sql or {})
        definitions = read_sql_directories({"sql": tmp_path / "sql"}, (), ())
        loader = python_node(load, outputs=[FRUIT], files={"fruit": [tmp_path / "fruit.csv"]})
        store = Store(tmp_path / "store")
        store.prepare_directories()
        graph = Graph([loader, *definitions.nodes, *nodes], definitions.checks)
        return Builder(graph, store, root=tmp_path, **options)

    write_files(tmp_path, {"fruit.csv": "apple,30 mango,120", "sql/shop/cheap.sql": CHEAP})
    return create_builder
