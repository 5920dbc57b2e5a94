"""Which changes make a node stale, and which stale nodes are computed again."""

import hashlib
import os
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from crcrisk.engine.model.node import python_node
from crcrisk.engine.storage import file_signatures
from crcrisk.engine.storage.file_signatures import FileSignatures
from crcrisk.engine.storage.source_code import PACKAGE_DIRECTORY
from crcrisk.engine.storage.store import Store
from crcrisk.errors import CrcriskError
from tests.projects import create_ukb_project, replace_in_file
from tests.unit.engine.conftest import CHEAP, build_all, list_stale, read_table

TOTAL = {"till/total.sql": "select sum(pence)::int as pence from shop.cheap"}


def write_constant(context, value):
    return [{"one": 1}]


def compute_fingerprint(create_builder, value):
    node = python_node(write_constant, outputs=["shop.one"], parameters={"value": value})
    return create_builder(nodes=[node]).fingerprints.get_table_digest("shop.one")


def test_each_parameter_value_has_its_own_fingerprint(create_builder):
    values = [None, 1, 1.0, True, "1", b"1", [1], [[1]], {1: 1}, {"1": 1}, {1}, date(2020, 1, 1), "2020-01-01", Path("a"), "a", int, float]  # fmt: skip
    assert len({compute_fingerprint(create_builder, value) for value in values}) == len(values)


def test_a_moved_path_or_a_reordered_set_keeps_the_fingerprint(create_builder):
    first = compute_fingerprint(create_builder, [Path("/a/x.csv"), {"p", "q"}])
    assert compute_fingerprint(create_builder, [Path("/b/x.csv"), {"q", "p"}]) == first


def test_the_variables_of_a_closure_are_part_of_the_fingerprint(create_builder):
    def create_closure(limit):
        return lambda: limit

    assert len({compute_fingerprint(create_builder, create_closure(n)) for n in (1, 2, 1)}) == 2


def test_a_parameter_that_cannot_be_hashed_is_rejected(create_builder):
    with pytest.raises(CrcriskError, match=r"shop.one: a parameter of type object"):
        compute_fingerprint(create_builder, object())


def test_an_unchanged_output_stops_the_rebuild(create_builder, tmp_path):
    build_all(create_builder(TOTAL))
    (tmp_path / "fruit.csv").write_text("mango,121 apple,30")
    builder = create_builder()
    assert list_stale(builder) == ["shop.fruit", "shop.cheap", "till.total"]
    assert build_all(builder) == {"shop.fruit", "shop.cheap"}
    assert (list_stale(builder), read_table(builder, "till.total")) == ([], [(30,)])

    (tmp_path / "fruit.csv").write_text("mango,121 apple,31")
    builder = create_builder()
    assert "till.total" in build_all(builder)
    assert read_table(builder, "till.total") == [(31,)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("values ('a, b', 'c')", "values ('a', 'b, c')"),
        ("values (null::varchar, 'c')", "values ('NULL', 'c')"),
        ("values (1, 2), (1, 2)", "values (3, 4), (3, 4)"),
        ("values (0.1::double + 0.2::double, 1)", "values (0.3::double, 1)"),
        ("values (1, 2)", "values (1, 2::bigint)"),
    ],
)
def test_similar_outputs_do_not_stop_the_rebuild(create_builder, before, after):
    for rows in (before, after):
        sql = {"shop/pair.sql": f"from ({rows}) t(x, y)", "shop/copy.sql": "from shop.pair"}
        assert "shop.copy" in build_all(create_builder(sql))


def test_a_forced_node_is_computed_again_and_repairs_its_entry(create_builder):
    builder = create_builder({"shop/cheap.sql": CHEAP})
    build_all(builder)
    for path in builder.get_table_directory("shop.cheap").iterdir():
        path.write_bytes(b"damaged")
    builder = create_builder()
    builder.forced_nodes = {"shop.cheap"}
    assert build_all(builder) == {"shop.cheap"}
    assert read_table(builder, "shop.cheap") == [("apple", 30)]


@pytest.fixture
def large_file(tmp_path, monkeypatch):
    monkeypatch.setattr(file_signatures, "_TIMESTAMP_RESOLUTION_NS", 0)
    Store(tmp_path / "store").prepare_directories()
    (tmp_path / "large.csv").write_bytes(b"0" * 5_000_000)
    return tmp_path / "large.csv"


def read_signature(path, **options):
    return FileSignatures(Store(path.with_name("store")), **options)[path]


def test_an_edit_that_keeps_the_size_and_modification_time_changes_the_signature(large_file):
    before, status = read_signature(large_file), large_file.stat()
    assert before == f"sha256 {hashlib.sha256(large_file.read_bytes()).hexdigest()}"
    large_file.write_bytes(b"0" * 4_999_999 + b"1")
    os.utime(large_file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert read_signature(large_file) != before


def test_an_unchanged_file_is_read_once_and_a_touch_keeps_its_signature(large_file):
    assert read_signature(large_file, max_hashed_bytes=0).startswith("unhashed")
    signature = read_signature(large_file)
    assert read_signature(large_file, max_hashed_bytes=0) == signature
    os.utime(large_file, (0, 0))
    assert read_signature(large_file) == signature


def test_an_edit_to_the_package_changes_only_the_nodes_that_import_it(tmp_path):
    root = create_ukb_project(tmp_path / "project")
    package = tmp_path / "checkout" / "crcrisk"
    shutil.copytree(PACKAGE_DIRECTORY, package, ignore=shutil.ignore_patterns("*.nb?"))
    (package.parent / "sql").symlink_to(PACKAGE_DIRECTORY.parent / "sql")
    script = (
        "import sys; from crcrisk.project.project import Project; p = Project(sys.argv[1])\n"
        "print('release', p.release_digest)\n"
        "for name in p.graph.tables: print(name, p.builder.fingerprints.get_table_digest(name))\n"
        "p.paths.store.prepare_directories(); p.save_caches()"
    )

    def read_fingerprints():
        command = [sys.executable, "-c", script, root]
        return set(subprocess.check_output(command, cwd=package.parent, text=True).splitlines())

    def list_changed_tables(module):
        before = fingerprints[-1]
        replace_in_file(package / module, '"""', '"""Edited. ')
        fingerprints.append(read_fingerprints())
        return {line.split()[0] for line in fingerprints[-1] - before}

    fingerprints = [read_fingerprints()]
    assert list_changed_tables("report/page.py") == {"release"}
    changed = list_changed_tables("stats/logistic.py")
    assert "results.metrics" in changed
    assert changed.isdisjoint({"ukb.gp_clinical", "genetics.scores", "phenotypes.events"})
