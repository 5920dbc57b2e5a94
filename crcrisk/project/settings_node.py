"""The `meta.settings` table: every setting that can affect a result."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from crcrisk.config import ONE_OR_MANY
from crcrisk.engine.model.node import Node
from crcrisk.engine.model.settings_tables import SETTING_COLUMNS, build_settings_node
from crcrisk.engine.model.table import Table
from crcrisk.project.settings import Settings

_TABLE = Table(
    "meta.settings",
    "Every setting that can affect a result, defaults included. Files are in meta.inputs.",
    SETTING_COLUMNS,
    ("setting",),
)
_OPERATIONAL_SECTIONS = ("engine", "spark", "refresh")


def create_all_settings_node(settings: Settings) -> Node:
    """Return the node that writes `settings` as rows of dotted name and JSON value."""
    rows = [
        {"setting": name, "value": json.dumps(value, default=str)}
        for name, value in _flatten_settings(settings, "")
        if name.split(".")[0] not in _OPERATIONAL_SECTIONS
    ]
    return build_settings_node(_TABLE, rows)


def _flatten_settings(
    section: BaseModel | dict[str, Any], prefix: str
) -> Iterator[tuple[str, Any]]:
    fields = type(section).model_fields if isinstance(section, BaseModel) else {}
    for name, value in dict(section).items():
        if isinstance(value, BaseModel | dict):
            yield from _flatten_settings(value, f"{prefix}{name}.")
        # Paths are omitted: they reveal the user's directories, and change when files move.
        elif name not in fields or ONE_OR_MANY not in fields[name].metadata:
            yield prefix + name, value
