"""A SQL file: one SELECT under a comment header.

-- The table's description.
-- key: person_id, relative_id
-- kind: bulk
-- person_ids: relative_id
-- columns:
--   person_id: The column's description.
"""

import re
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from crcrisk.engine.model.node import Check, Node, Query
from crcrisk.engine.model.table import Column, Table
from crcrisk.engine.sql.parse_cache import parse_query
from crcrisk.errors import CrcriskError, suggest_name

_KINDS = ("aggregate", "bulk", "internal", "view", "warning")
_DIRECTIVE = re.compile(r"(key|kind|needs|person_ids|columns):\s*(.*)", re.IGNORECASE)
_COLUMN = re.compile(r"\s{2,}(\w+):\s*(.*)")


@dataclass(frozen=True)
class SqlFile:
    query: Query
    description: str = ""
    key: tuple[str, ...] = ()
    kinds: frozenset[str] = frozenset()
    needs: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    person_id_columns: tuple[str, ...] = ()
    error: str | None = None
    """The message for a file that cannot be parsed. Its node fails, and other nodes still build."""

    def to_node(self, name: str) -> Node:
        table = Table(
            name,
            self.description,
            {column: Column("", description) for column, description in self.columns.items()},
            self.key,
            aggregate="aggregate" in self.kinds,
            bulk="bulk" in self.kinds,
            internal="internal" in self.kinds,
            view="view" in self.kinds,
            person_id_columns=self.person_id_columns,
        )
        return Node(name, (table,), self.query, self.query.inputs, error=self.error)

    def to_check(self, name: str) -> Check:
        return Check(
            name,
            self.description,
            self.query,
            blocking="warning" not in self.kinds,
            aggregate="aggregate" in self.kinds,
        )


def build_sql_node(table: Table, query: Query) -> Node:
    return Node(table.name, (table,), query, query.inputs)


def build_generated_node(table: Table, text: str) -> Node:
    """Return a node that writes the result of the SELECT `text` to `table`."""
    return build_sql_node(table, parse_query(text, f"the query for {table.name}"))


def locate_directive(text: str, origin: str, name: str) -> str:
    """Return `origin`, with the line number of the header directive `name` if `text` has one."""
    for number, line in _read_header(text):
        if (directive := _DIRECTIVE.fullmatch(line.strip())) and directive[1].lower() == name:
            return f"{origin}, line {number}"
    return origin


def read_sql_file(path: Path, origin: str) -> SqlFile:
    """Parse the file at `path`. A syntax or header error is returned in `SqlFile.error`."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        return _parse_sql_file(text, origin)
    except CrcriskError as error:
        return SqlFile(Query(text, text, (), origin), error=str(error))


def _read_header(text: str) -> list[tuple[int, str]]:
    """Return the line number and content of each line of the opening comment."""
    body = text.lstrip()
    first_number = text[: len(text) - len(body)].count("\n") + 1
    lines = takewhile(lambda line: line.startswith("--"), body.splitlines())
    return [(number, line[2:]) for number, line in enumerate(lines, first_number)]


def _parse_sql_file(text: str, origin: str) -> SqlFile:
    description: list[str] = []
    directives: dict[str, tuple[str, ...]] = {}
    columns: dict[str, str] = {}
    for number, line in _read_header(text):
        if "columns" in directives and (column := _COLUMN.fullmatch(line)):
            columns[column[1]] = column[2]
        elif directive := _DIRECTIVE.fullmatch(line.strip()):
            if (name := directive[1].lower()) in directives:
                raise CrcriskError(
                    f"{origin}, line {number}: this is a second `-- {name}:`. Merge the two lines."
                )
            directives[name] = tuple(re.findall(r"[\w.]+", directive[2].lower()))
        elif columns:
            columns[next(reversed(columns))] += f" {line.strip()}"
        else:
            description.append(line.strip())
    for kind in directives.get("kind", ()):
        if kind not in _KINDS:
            raise CrcriskError(
                f"{locate_directive(text, origin, 'kind')}: '{kind}' is not a kind. "
                f"The kinds are {', '.join(_KINDS)}.{suggest_name(kind, _KINDS)}"
            )
    return SqlFile(
        parse_query(text, origin),
        " ".join(description).strip(),
        directives.get("key", ()),
        frozenset(directives.get("kind", ())),
        directives.get("needs", ()),
        columns,
        directives.get("person_ids", ()),
    )
