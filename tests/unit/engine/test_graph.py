"""Graph construction, SQL validation, checks and lineage."""

import json
import os

import pytest

from crcrisk.engine.execution.dry_run import DryRun, infer_schemas
from crcrisk.engine.execution.lineage import compute_lineage_edges
from crcrisk.errors import CrcriskError, suggest_name
from tests.unit.engine.conftest import CHEAP, build_all, list_stale


def test_only_a_change_of_meaning_makes_a_table_stale(create_builder, tmp_path):
    build_all(create_builder())
    assert (
        list_stale(
            create_builder({"shop/cheap.sql": CHEAP.replace("from", "/* all */ FROM  ") + ";\n"})
        )
        == []
    )
    assert list_stale(create_builder({"shop/cheap.sql": CHEAP.replace("50", "51")})) == [
        "shop.cheap"
    ]
    os.utime(tmp_path / "fruit.csv", (0, 0))
    assert list_stale(create_builder({"shop/cheap.sql": CHEAP})) == []
    (tmp_path / "fruit.csv").write_text("apple,31 mango,120")
    assert list_stale(create_builder()) == ["shop.fruit", "shop.cheap"]


def test_an_argument_that_sqlglot_drops_still_makes_a_table_stale(create_builder):
    similarity = "select jaro_winkler_similarity(name, 'ample', 0.5) as likeness from shop.fruit"
    build_all(create_builder({"shop/similarity.sql": similarity}))
    assert list_stale(
        create_builder({"shop/similarity.sql": similarity.replace("0.5", "0.9")})
    ) == ["shop.similarity"]


def test_a_table_that_failed_its_check_is_never_fresh(create_builder, tmp_path):
    (tmp_path / "fruit.csv").write_text("apple,30 apple,40")
    for _ in range(2):
        with pytest.raises(CrcriskError, match=r"shop.cheap fails.*sql/shop/cheap.sql.*share name"):
            build_all(create_builder())
        assert list_stale(create_builder()) == ["shop.cheap"]


def test_a_warning_does_not_block(create_builder):
    builder = create_builder(
        {"checks/expensive.sql": "-- kind: warning\nfrom shop.fruit where pence > 100"}
    )
    build_all(builder)
    assert [result.offending_rows for result in builder.run_checks(builder.graph.nodes[0])] == [1]
    assert list_stale(create_builder()) == []


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select name\nfrom shop.fruit\nwhere (pence < 5", r"shop/new.sql, line 3: syntax"),
        ("-- shop.friut\nselect name\nfrom shop.friut", r"line 3: .*Did you mean 'shop.fruit'"),
        ("select name from fruit", r"line 1: .*Did you mean 'shop.fruit'"),
        ("-- Pense.\nselect name,\n pense from shop.fruit", r"new.sql, line 3: .*pense.*pence"),
        ("select 1 as one\nfrom shop.new", r"cycle(.|\n)*new.sql, line 2: reads shop.new"),
        ("-- key: nane\nselect name from shop.fruit", r"column nane. Did you mean 'name'"),
        ("-- kind: agregate\nselect 1 as one", r"Did you mean 'aggregate'"),
        ("select name, name from shop.fruit", r"two columns named name"),
        ("select 1; select 2", "exactly one SELECT"),
        ("copy shop.fruit to 'out.csv'", "exactly one SELECT"),
        ("select * from read_csv('x.csv')", "can't see"),
        ("select * from 'x.csv'", "no table"),
        ("select random() as draw", "differs from run to run"),
        ("select now() as moment", "differs from run to run"),
        ("select today() as day", "differs from run to run"),
        ("select age(date '1950-01-01') as lived", "differs from run to run"),
        ("select localtimestamp as moment", "differs from run to run"),
        ("select uuidv4() as id", "differs from run to run"),
        ("select name from shop.fruit using sample 1", "differs from run to run"),
    ],
)
def test_a_mistake_is_named_before_anything_is_built(create_builder, sql, message):
    with pytest.raises(CrcriskError, match=message):
        infer_schemas(create_builder({"shop/new.sql": sql}))


def test_an_exclusion_in_a_misspelt_directory_is_refused(create_builder):
    with pytest.raises(CrcriskError, match="no study 'shopp'"):
        create_builder({"shopp/exclusions/10_bruised.sql": "select 'a' as person_id"})


def fail_on_a_record(context):
    raise KeyError("apple")


@pytest.mark.parametrize(
    "arguments",
    [
        {"sql": {"shop/new.sql": "select name::int as n from shop.fruit"}},
        {"load": fail_on_a_record},
    ],
)
def test_an_error_quotes_no_record(create_builder, arguments):
    with pytest.raises(CrcriskError, match="withheld") as caught:
        build_all(create_builder(**arguments))
    assert "apple" not in str(caught.value)
    assert caught.value.__context__ is None


def test_a_file_that_changes_while_it_is_read_is_not_stored(create_builder, tmp_path):
    def append_row(context):
        context.node.paths[0].write_text("apple,30 mango,120 pear,20")

    builder = create_builder(load=append_row)
    with pytest.raises(CrcriskError, match="changed during the run"):
        build_all(builder)
    assert builder.read_build_record(builder.graph.nodes[0]) is None


def test_lineage_tells_values_from_filters(create_builder):
    sql = (
        "with priced as (select name, pence * 2 as twice from shop.fruit) "
        "select upper(name) as label, twice as cost from priced where twice < 90"
    )
    builder = create_builder({"shop/new.sql": sql})
    build_all(builder)
    assert {
        edge[1:] for edge in compute_lineage_edges(builder, builder.graph.producer["shop.new"])
    } == {
        ("label", "shop.fruit", "name", "value"),
        ("cost", "shop.fruit", "pence", "value"),
        ("*", "shop.fruit", "pence", "filter"),
    }


def test_a_store_from_a_newer_version_is_refused(create_builder, tmp_path):
    create_builder()
    (tmp_path / "store" / "format.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(CrcriskError, match=r"format 99.*Upgrade"):
        create_builder()


def test_a_repeated_key_names_the_line_that_declares_it(create_builder, tmp_path):
    (tmp_path / "fruit.csv").write_text("apple,30 apple,40")
    with pytest.raises(CrcriskError, match=r"sql/shop/cheap.sql, line 3\)"):
        build_all(create_builder({"shop/cheap.sql": "\n" + CHEAP}))
    with pytest.raises(CrcriskError, match=r"cheap.sql, line 3: .*second `-- key:`"):
        build_all(
            create_builder({"shop/cheap.sql": CHEAP.replace("select", "-- key: pence\nselect")})
        )


@pytest.mark.parametrize(
    ("kind", "has_examples"), [("warning", False), ("warning, aggregate", True)]
)
def test_a_check_shows_its_rows_only_if_it_is_declared_aggregate(
    create_builder, kind, has_examples
):
    builder = create_builder(
        {"checks/expensive.sql": f"-- kind: {kind}\nfrom shop.fruit where pence > 100"}
    )
    build_all(builder)
    (result,) = builder.run_checks(builder.graph.nodes[0])
    assert ("mango" in str(result)) == has_examples


@pytest.mark.parametrize(
    "name",
    ["shop/new.sql.txt", "shop/new", "shop/exclusions/10_old.txt", "study.toml", "shop/stduy.toml", "weight_loss.csv"],
)  # fmt: skip
def test_an_unused_file_under_sql_is_rejected(create_builder, name):
    with pytest.raises(CrcriskError, match=f"sql/{name} would not be used"):
        create_builder({name: "select 1 as one"})


def test_specs_code_lists_and_editor_files_are_allowed_under_sql(create_builder):
    names = [
        "shop/study.toml",
        "codelists/a.csv",
        "README.md",
        "shop/.cheap.sql.swp",
        "shop/cheap.sql~",
    ]
    builder = create_builder(dict.fromkeys(names, "") | {"shop/Upper.SQL": "select 1 as one"})
    assert set(builder.graph.tables) == {"shop.fruit", "shop.cheap", "shop.upper"}


@pytest.mark.parametrize("path", ["shop/new.sql", "checks/new.sql"])
@pytest.mark.parametrize("sql", ["select (", "from shop.friut"])
def test_an_invalid_file_leaves_the_other_nodes_buildable(create_builder, path, sql):
    builder = create_builder({path: sql})
    (message,) = DryRun(builder, builder.graph.nodes).errors.values()
    assert message.startswith(f"sql/{path}, line 1: ")
    builder.build_and_check(["shop.cheap"])
    with pytest.raises(CrcriskError, match=path):
        build_all(builder)


@pytest.mark.parametrize(
    ("selectors", "expected"),
    [
        (["shop.cheap"], {"shop.cheap"}),
        (["shop.cheap+"], {"shop.cheap", "till.total", "till.receipt"}),
        (["till.*"], {"till.total", "till.receipt"}),
        (["shop.fruit", "till.total+"], {"shop.fruit", "till.total", "till.receipt"}),
    ],
)
def test_selectors_expand_to_descendants_and_schemas(create_builder, selectors, expected):
    sql = {"till/total.sql": "from shop.cheap", "till/receipt.sql": "from till.total"}
    graph = create_builder(sql).graph
    assert set(graph.select_tables(selectors)) == expected
    with pytest.raises(CrcriskError, match=r"Did you mean 'till.\*'"):
        graph.select_tables(["til.*"])


def test_only_a_close_name_is_suggested():
    names = ["results.metrics", "results.models", "run"]
    assert suggest_name("results.metrcs", names) == " Did you mean 'results.metrics'?"
    assert suggest_name("rnu", names) == " Did you mean 'run'?"
    assert suggest_name("results.xyz", names) == ""
