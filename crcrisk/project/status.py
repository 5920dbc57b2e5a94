"""The tables that a run would build, each with its cause."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from crcrisk.engine.model.node import Node
from crcrisk.engine.storage.fingerprints import Fingerprint
from crcrisk.engine.storage.node_state import read_node_state
from crcrisk.project.project import RELEASE_NODE, Project

_MAX_LISTED_NAMES = 3
type Diagnosis = tuple[Literal["stale", "failed"], str]


@dataclass(frozen=True)
class StaleTable:
    table: str
    """`schema.table`, or `release` for the release itself."""
    state: Literal["stale", "failed"]
    cause: str


def list_stale_tables(project: Project, select: Sequence[str] = ()) -> list[StaleTable]:
    """Return what `run` would update, in build order.

    With `select`, that is the selected tables and their inputs. Without it, it is any table and,
    last, the release.
    """
    stale = [
        StaleTable(table.name, *diagnosis)
        for node in select_nodes(project, select)
        if (diagnosis := diagnose_node(project, node))
        for table in node.tables
    ]
    if not select and (diagnosis := diagnose_release(project)):
        stale.append(StaleTable(RELEASE_NODE, *diagnosis))
    return stale


def select_nodes(project: Project, select: Sequence[str]) -> list[Node]:
    """Return the nodes that the selectors in `select` need, or all nodes if it is empty."""
    graph = project.graph
    return graph.list_upstream_nodes(graph.select_tables(select)) if select else graph.nodes


def diagnose_node(project: Project, node: Node) -> Diagnosis | None:
    """Return the state of `node` and its cause, or None if it is up to date."""
    builder = project.builder
    state = read_node_state(builder.store, node.name)
    current = builder.fingerprints.get_fingerprint(node)
    if state.error:
        return "failed", state.error
    if error := builder.find_definition_error(node):
        return "stale", error
    if state.fingerprint is None:
        return "stale", "not built yet"
    if state.fingerprint.digest != current.digest:
        return "stale", _describe_change(node, state.fingerprint, current)
    if outdated := list_outdated_tables(project, node.inputs):
        return "stale", f"upstream changed: {_join_names(outdated)}"
    if state.checks != builder.list_check_fingerprints(node):
        return "stale", "checks changed"
    return None if builder.is_fresh(node) else ("stale", "missing from the store")


def diagnose_release(project: Project) -> Diagnosis | None:
    state = read_node_state(project.paths.store, RELEASE_NODE)
    if state.error:
        return "failed", state.error
    if project.paths.releases.get_current() is None:
        return "stale", "not published yet"
    if not project.is_released() or list_outdated_tables(project, list_leaf_tables(project)):
        return "stale", "tables, descriptions or report settings changed"
    return None


def list_leaf_tables(project: Project) -> list[str]:
    """Return the tables that no node reads, which are the release's direct dependencies."""
    inputs = {name for node in project.graph.nodes for name in node.inputs}
    return [name for name in project.graph.tables if name not in inputs]


def list_outdated_tables(project: Project, tables: Iterable[str]) -> list[str]:
    """Return the `tables` that were last materialized with another fingerprint."""
    builder = project.builder
    return [
        name
        for name in tables
        if not (
            last := read_node_state(builder.store, builder.graph.producer[name].name).fingerprint
        )
        or last.digest != builder.fingerprints.get_table_digest(name)
    ]


def _describe_change(node: Node, before: Fingerprint, after: Fingerprint) -> str:
    causes = []
    if before.code != after.code:
        causes.append("query or engine changed" if node.query else "code or libraries changed")
    if before.parameters != after.parameters:
        causes.append("settings changed")
    for label, old, new in [
        ("files", before.files, after.files),
        ("upstream", before.inputs, after.inputs),
    ]:
        if names := [name for name in old | new if old.get(name) != new.get(name)]:
            causes.append(f"{label} changed: {_join_names(names)}")
    return "; ".join(causes) or "order of inputs changed"


def _join_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + f" and {omitted_count} more" * (omitted_count > 0)
