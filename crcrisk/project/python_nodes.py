"""Loading the nodes that a project defines in `python/*.py`."""

import re
import shutil
import sys
from functools import partial
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType

from crcrisk.engine.execution.redaction import run_with_redacted_errors
from crcrisk.engine.model.node import Node
from crcrisk.errors import CrcriskError

PYTHON_DIRECTORY = "python"
_TABLE_NAME = re.compile(r"[a-z][a-z0-9_]*\.[a-z][a-z0-9_]*")
_import_directories: list[str] = []


def load_python_nodes(root: Path) -> list[Node]:
    """Execute each `python/*.py` under `root`, and return the nodes that are its globals.

    The files can import each other by name. They are read again on each call.
    """
    directory = root / PYTHON_DIRECTORY
    if not (paths := sorted(directory.glob("[!.]*.py"))):
        return []
    _reset_imports(directory)
    nodes: dict[str, Node] = {}
    origins: dict[str, str] = {}
    for path in paths:
        origin = f"{PYTHON_DIRECTORY}/{path.name}"
        module = run_with_redacted_errors(partial(_execute_file, path, origin), origin)
        for node in _find_nodes(module, path):
            if nodes.setdefault(node.name, node) is not node:
                raise CrcriskError(
                    f"{origins[node.name]} and {origin} both define {node.name}. Rename one."
                )
            origins[node.name] = origin
            for table in node.tables:
                if not _TABLE_NAME.fullmatch(table.name):
                    raise CrcriskError(
                        f"{origin}: '{table.name}' can't name a table. Use schema.table, in "
                        "lower-case letters, digits and underscores."
                    )
    # Modules that are absent from `sys.modules` are pickled by value for Spark's executors.
    _reset_imports(directory)
    return list(nodes.values())


def _reset_imports(directory: Path) -> None:
    """Put `directory` on the import path in place of an earlier project's, with nothing cached."""
    for earlier in _import_directories:
        if earlier in sys.path:
            sys.path.remove(earlier)
        for name, module in list(sys.modules.items()):
            file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
            if file and file.startswith(f"{earlier}/"):
                del sys.modules[name]
    _import_directories[:] = [str(directory)]
    sys.path.append(str(directory))
    # Bytecode is validated by size and whole seconds, which can miss an edit.
    for bytecode_directory in directory.rglob("__pycache__"):
        shutil.rmtree(bytecode_directory, ignore_errors=True)
    invalidate_caches()


def _execute_file(path: Path, origin: str) -> ModuleType:
    try:
        code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise CrcriskError(f"{origin}, line {error.lineno}: {error.msg}.") from None
    module = ModuleType(f"crcrisk_project_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(code, vars(module))
    except ImportError as error:
        raise CrcriskError(f"{origin}: {error}.") from None
    return module


def _find_nodes(module: ModuleType, path: Path) -> list[Node]:
    """Return the nodes in the globals of `module`, or in lists there, unless it imported them."""
    imported = [
        value
        for sibling in path.parent.glob("*.py")
        if sibling != path and (other := sys.modules.get(sibling.stem))
        for value in vars(other).values()
    ]
    values = [v for v in vars(module).values() if not any(v is other for other in imported)]
    items = [item for v in values for item in (v if isinstance(v, list | tuple) else [v])]
    return [item for item in items if isinstance(item, Node)]
