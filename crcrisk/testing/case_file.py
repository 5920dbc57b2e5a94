"""Parse a test case: a TOML file of settings, input rows and expected rows."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crcrisk.errors import CrcriskError, suggest_name
from crcrisk.project.paths import read_toml

_SECTIONS = ("settings", "given", "expect")
_COMMENT = re.compile(r"(^|\s)#.*")


@dataclass(frozen=True)
class TextTable:
    columns: list[str]
    rows: list[list[str | None]]

    def list_values(self, column: str) -> list[str]:
        """Return the non-null cells of `column`, or none if the table lacks that column."""
        if column not in self.columns:
            return []
        return [cell for row in self.rows if (cell := row[self.columns.index(column)])]


@dataclass(frozen=True)
class Case:
    origin: str
    """The case's name in error messages."""
    settings: dict[str, Any]
    given: dict[str, TextTable]
    expect: dict[str, TextTable]
    """Keyed by a table name or a SELECT."""


def read_case(path: Path) -> Case:
    """Parse and validate the case file at `path`."""
    content = read_toml(path)
    for section, value in content.items():
        if section not in _SECTIONS:
            raise CrcriskError(
                f"{path}: unknown section '{section}'. Valid sections: {', '.join(_SECTIONS)}."
                + suggest_name(section, _SECTIONS)
            )
        if not isinstance(value, dict):
            raise CrcriskError(f"{path}: write {section} as a section, [{section}].")
    if not content.get("given") or not content.get("expect"):
        raise CrcriskError(f"{path}: a case needs tables under both [given] and [expect].")
    given, expect = (_parse_tables(content[section], path) for section in ("given", "expect"))
    return Case(str(path), content.get("settings", {}), given, expect)


def _parse_tables(section: dict[str, Any], path: Path, prefix: str = "") -> dict[str, TextTable]:
    tables: dict[str, TextTable] = {}
    for key, value in section.items():
        if isinstance(value, dict):  # TOML nests an unquoted key such as records.people.
            tables |= _parse_tables(value, path, f"{prefix}{key}.")
        else:
            tables[prefix + key] = _parse_table(value, f"{path}, {prefix}{key}")
    return tables


def _parse_table(text: object, origin: str) -> TextTable:
    """Parse `|`-separated cells under a header. A blank cell is null, and `#` starts a comment."""
    lines = [_COMMENT.sub("", line).strip() for line in str(text).splitlines()]
    if not isinstance(text, str) or not any(lines):
        raise CrcriskError(f"{origin}: expected a string with column names on its first line.")
    header, *rows = ([cell.strip() for cell in line.split("|")] for line in lines if line)
    columns = [name.lower() for name in header]
    if "" in columns or len(set(columns)) < len(columns):
        raise CrcriskError(f"{origin}: column names must be unique and not blank.")
    for row_number, row in enumerate(rows, 1):
        if len(row) > len(columns):
            raise CrcriskError(
                f"{origin}: row {row_number} has {len(row)} cells for {len(columns)} columns."
            )
    padded = [[cell or None for cell in row] + [None] * (len(columns) - len(row)) for row in rows]
    return TextTable(columns, padded)
