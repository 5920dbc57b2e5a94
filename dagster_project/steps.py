"""The body of each Dagster op: it waits for a node or publishes, and reports the outcome."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import dagster as dg

from crcrisk.engine.execution.builder import CheckResult, require_passed
from crcrisk.engine.graph.descriptions import resolve_column_descriptions
from crcrisk.engine.model.node import Node
from crcrisk.errors import CrcriskError
from crcrisk.project.project import RELEASE_NODE
from crcrisk.project.publishing import check_current_release
from crcrisk.project.refresh import Refresh
from crcrisk.project.status import list_leaf_tables
from crcrisk.project.summary import read_summary_metrics
from dagster_project import metadata
from dagster_project.metadata import AssetKeys

type Event = dg.MaterializeResult[None] | dg.AssetCheckResult
_UNOBSERVED_VERSION = "INITIAL"
"""The data version that Dagster assumes for a source asset with no events."""


class _SkippedError(Exception):
    """A dependency failed, and its own op reports that."""


class StepRunner:
    """The state that all ops of a run share."""

    def __init__(self, refresh: Refresh, keys: AssetKeys) -> None:
        self._refresh, self._keys = refresh, keys
        self._project = refresh.project
        self._selected_nodes: set[str] | None = None

    def run_step(self, context: dg.AssetExecutionContext, node_name: str) -> Iterator[Event]:
        """Yield the events of the node `node_name`, or of the release."""
        try:
            if self._selected_nodes is None:
                self._plan_run(context)
            if node_name == RELEASE_NODE:
                yield from self._run_release(context)
            else:
                yield from self._run_node(context, node_name)
            return
        except _SkippedError:
            return
        except CrcriskError as error:
            message = str(error)
        if context.selected_asset_keys:
            self._refresh.record_failure(node_name, message)
        else:
            self._refresh.errors[node_name] = message
        raise dg.Failure(message, allow_retries=False)

    @cached_property
    def _nodes_by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self._project.graph.nodes}

    @cached_property
    def _column_descriptions(self) -> Mapping[str, Mapping[str, str]]:
        schemas = self._refresh.validate_nodes().schemas
        return resolve_column_descriptions(self._project.graph, schemas)

    def _plan_run(self, context: dg.AssetExecutionContext) -> None:
        graph, get_key = self._project.graph, self._keys.get_table_key
        selected = context.job_def.asset_layer.selected_asset_keys
        tables = [name for name in graph.tables if get_key(name) in selected]
        self._selected_nodes = {graph.producer[name].name for name in tables}
        if not self._refresh.is_planned:
            is_release = get_key(RELEASE_NODE) in selected
            self._refresh.plan_nodes(
                graph.nodes if is_release else graph.list_upstream_nodes(tables)
            )

    def _run_node(self, context: dg.AssetExecutionContext, node_name: str) -> Iterator[Event]:
        if (node := self._nodes_by_name.get(node_name)) is None:
            raise CrcriskError(f"{node_name} no longer exists. Reload the definitions.")
        builder = self._project.builder
        upstream = builder.graph.list_upstream_nodes([node.tables[0].name])
        if not context.selected_asset_keys:
            if not all(map(builder.read_build_record, upstream)):
                raise CrcriskError(f"{node_name} is out of date. Materialize it, then check it.")
            results = builder.run_checks(node)
            yield from self._report_checks(context, results)
            self._refresh.record_failed_checks(results)
            require_passed(results)
            return
        if node_name not in self._refresh.validate_nodes().errors:
            self._wait_for_dependencies(context, [each for each in upstream if each is not node])
        yield from self._report_node(context, node)

    def _run_release(self, context: dg.AssetExecutionContext) -> Iterator[Event]:
        project, key = self._project, self._keys.get_table_key(RELEASE_NODE)
        is_new = True
        if context.selected_asset_keys:
            self._wait_for_dependencies(context, project.graph.nodes)
            is_new = not project.is_released()
            release = self._refresh.publish()
            versions = self._get_table_versions(list_leaf_tables(project))
            digest = release.manifest.digest
            yield dg.MaterializeResult(
                asset_key=key,
                metadata={"release": release.id, **read_summary_metrics(release)},
                data_version=dg.DataVersion(digest),
                tags=metadata.build_version_tags(digest, digest, versions),
            )
        for name, findings in check_current_release(project).items():
            if findings and is_new:
                self._refresh.failed_checks.append(f"{RELEASE_NODE}:{name}")
            if dg.AssetCheckKey(key, name) in context.selected_asset_check_keys:
                yield dg.AssetCheckResult(
                    asset_key=key,
                    check_name=name,
                    passed=not findings,
                    severity=dg.AssetCheckSeverity.WARN,
                    metadata={"findings": "\n".join(findings)},
                )

    def _wait_for_dependencies(
        self, context: dg.AssetExecutionContext, nodes: Sequence[Node]
    ) -> None:
        """Wait for `nodes`, and report the stale ones that have no op in this run."""
        refresh, selected = self._refresh, self._selected_nodes or set()
        for node in nodes:
            if node.name not in selected:
                if node.name in refresh.stale_nodes:
                    require_passed(refresh.wait_for_node(node))
                    list(self._report_node(context, node))
            elif node.name in refresh.errors:
                raise _SkippedError
            elif node.name in refresh.stale_nodes:
                try:
                    require_passed(refresh.wait_for_node(node))
                except CrcriskError:
                    raise _SkippedError from None

    def _report_node(self, context: dg.AssetExecutionContext, node: Node) -> Iterator[Event]:
        """Yield an event for each selected table of `node`, and log one for each other table."""
        builder = self._project.builder
        results = self._refresh.wait_for_node(node)
        digest = builder.fingerprints.get_table_digest(node.tables[0].name)
        versions = self._get_table_versions(node.inputs) | self._get_file_versions(context, node)
        code_version = metadata.compute_code_version(builder, node)
        tags = metadata.build_version_tags(code_version, digest, versions)
        for table in node.tables:
            key = self._keys.get_table_key(table.name)
            descriptions = self._column_descriptions[table.name]
            details = metadata.build_table_metadata(builder, table, descriptions, self._keys)
            if key in context.selected_asset_keys:
                yield dg.MaterializeResult(
                    asset_key=key, metadata=details, data_version=dg.DataVersion(digest), tags=tags
                )
            elif node.name in self._refresh.stale_nodes:
                context.log_event(dg.AssetMaterialization(key, metadata=details, tags=tags))
        yield from self._report_checks(context, results)
        self._refresh.record_results(node, results)

    def _report_checks(
        self, context: dg.AssetExecutionContext, results: Sequence[CheckResult]
    ) -> Iterator[Event]:
        severities = dg.AssetCheckSeverity
        for result in results:
            key, check = self._keys.get_table_key(result.table), result.check
            if dg.AssetCheckKey(key, check.name) in context.selected_asset_check_keys:
                yield dg.AssetCheckResult(
                    asset_key=key,
                    check_name=check.name,
                    passed=not result.offending_rows,
                    severity=severities.ERROR if check.blocking else severities.WARN,
                    metadata={"offending_rows": result.offending_rows},
                )

    def _get_table_versions(self, tables: Sequence[str]) -> dict[dg.AssetKey, str]:
        get_digest = self._project.builder.fingerprints.get_table_digest
        return {self._keys.get_table_key(name): get_digest(name) for name in tables}

    def _get_file_versions(
        self, context: dg.AssetExecutionContext, node: Node
    ) -> dict[dg.AssetKey, str]:
        versions: dict[dg.AssetKey, Any] = {}
        for key in self._keys.list_file_keys(node):
            event = context.instance.get_latest_materialization_event(key)
            tags = event.asset_materialization.tags if event and event.asset_materialization else {}
            versions[key] = (tags or {}).get(metadata.DATA_VERSION_TAG, _UNOBSERVED_VERSION)
        return versions
