"""The interface of the packaged Python nodes that a study.toml lists under `plugins`.

A plugin is a module with a `Settings` class and `extend_study(study, settings, context)`, and
optionally `build_source(study, settings, context)`. `TEST_SETTINGS` holds the settings with which
it reads no file, for `crcrisk test`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from crcrisk.engine.model.node import Node

_MODULES = {
    "polygenic_score": "crcrisk.studies.plugins.polygenic_score",
    "polyp_history": "crcrisk.studies.plugins.polyp_history",
    "composite": "crcrisk.studies.composite.plugin",
}


@dataclass(frozen=True)
class ProjectContext:
    root: Path
    seed: int
    simulated: bool
    supplied: frozenset[str]
    """The `records.*` tables that a source fills."""
    withdrawals: Sequence[Path]
    settings: Any
    """All of crcrisk.toml."""


@dataclass(frozen=True)
class Extension:
    """What a plugin adds to a study."""

    nodes: Sequence[Node] = ()
    settings_nodes: Sequence[Node] = ()
    """Nodes that are built even if the study is skipped."""
    skip_reason: str | None = None
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By study name: keys that are merged into its spec. Lists are appended."""
    results: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By `results.*` table: further tables with its columns."""


def import_plugin(name: str) -> ModuleType:
    return import_module(_MODULES[name])
