"""Publishing a release, and updating one after its project has moved.

An executor may write the database, but only the holder of the project lock moves it into place.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from crcrisk.engine.execution.builder import Builder
from crcrisk.engine.graph.descriptions import resolve_column_descriptions
from crcrisk.engine.graph.graph import Graph
from crcrisk.engine.release.meta_tables import build_meta_rows
from crcrisk.engine.release.release_database import (
    Extension,
    Relation,
    copy_with_views,
    write_database,
)
from crcrisk.engine.release.releases import DATABASE_NAME, Manifest, Release, Releases
from crcrisk.engine.sql import database
from crcrisk.engine.sql.quoting import quote_identifier
from crcrisk.engine.storage.staging import flush_to_disk
from crcrisk.engine.storage.store import Store

PUBLISHING_ORIGIN = "Writing the release"


def publish_release(
    builder: Builder,
    releases: Releases,
    digest: str,
    extend: Extension,
    finalize: Callable[[Release], None],
) -> Release:
    """Publish the tables of `builder` atomically. All must be built and have passed.

    `extend` adds objects to the database. `finalize` receives the staged release, and may add
    files to it or raise to abandon it.
    """
    graph, store = builder.graph, builder.store
    released = list_released_tables(graph)
    paths = {path for node in graph.nodes for path in node.paths}
    manifest = Manifest(
        digest,
        sequence=1 + max((each.manifest.sequence for each in releases.list_releases()), default=0),
        store=str(store.directory),
        entries=[builder.get_entry_name(node) for node in graph.nodes],
        store_views={
            name: str(builder.get_table_directory(name).relative_to(store.directory))
            for name in released
            if graph.tables[name].bulk and not graph.tables[name].view
        },
        signatures=sorted(builder.fingerprints.files[path] for path in paths),
        person_id_columns={
            name: list(table.person_id_columns)
            for name, table in graph.tables.items()
            if table.person_id_columns
        },
    )
    release_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{manifest.sequence}"
    with releases.staging.create_temporary_directory() as temporary:
        staged = Release(temporary / release_id, manifest)
        staged.directory.mkdir()
        relations = list(_build_relations(builder, released))
        builder.engine.run_on_worker(
            lambda _: write_database(staged.database, relations, extend), PUBLISHING_ORIGIN
        )
        finalize(staged)
        releases.save_manifest(staged)
        flush_to_disk(staged.directory)
        releases.directory.mkdir(exist_ok=True)
        release = Release(staged.directory.rename(releases.directory / release_id), manifest)
    releases.make_current(release)
    return release


def list_released_tables(graph: Graph) -> list[str]:
    """Return, in order, the tables that are not internal or that a released view reads."""
    released = {name for name, table in graph.tables.items() if not table.internal}
    for node in reversed(graph.nodes):
        if node.name in released and node.tables[0].view:
            released.update(node.inputs)
    return [table.name for node in graph.nodes for table in node.tables if table.name in released]


def update_store_paths(releases: Releases, store: Store) -> None:
    """Redefine the releases' views that contain an earlier absolute path of `store`."""
    for release in releases.list_releases():
        manifest = release.manifest
        directories = {name: store.directory / path for name, path in manifest.store_views.items()}
        has_moved = manifest.store != str(store.directory)
        if has_moved and all(directory.exists() for directory in directories.values()):
            selects = {n: database.build_parquet_select(path) for n, path in directories.items()}
            with releases.staging.create_temporary_directory() as temporary:
                copy_with_views(release.database, temporary / DATABASE_NAME, selects)
                (temporary / DATABASE_NAME).replace(release.database)
            manifest.store = str(store.directory)
            releases.save_manifest(release)


def _build_relations(builder: Builder, released: list[str]) -> Iterator[Relation]:
    graph = builder.graph
    schemas = {name: builder.get_column_types(name) for name in graph.tables}
    descriptions = resolve_column_descriptions(graph, schemas)
    for name in released:
        table, query = graph.tables[name], graph.producer[name].query
        if query and table.view:
            select = query.text
        else:
            select = database.build_parquet_select(builder.get_table_directory(name))
        is_view = table.view or table.bulk
        if table.key and not is_view:
            select += f" order by {', '.join(map(quote_identifier, table.key))}"
        yield Relation(name, select, table.description, descriptions[name], is_view)
    for table, rows in build_meta_rows(builder, set(released)):
        select = database.build_empty_select({n: c.type for n, c in table.columns.items()})
        comments = {name: column.description for name, column in table.columns.items()}
        yield Relation(table.name, select, table.description, comments, extra_rows=rows)
