"""Digests of Python source: a module, the first-party modules it imports, and their libraries."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from crcrisk.engine.model.digest import compute_digest
from crcrisk.engine.storage.store import Store

PACKAGE_DIRECTORY = Path(__file__).parents[2]
IMPORTS_CACHE_KEY = "imports"
# Other libraries compute with these, whether or not a node imports them.
_BASE_LIBRARIES = ("duckdb", "numpy", "pandas", "pyarrow", "scipy")
_DISTRIBUTION_NAMES = {"sklearn": "scikit-learn"}

_imports_by_digest: dict[str, list[str]] = {}


class SourceDigests:
    def __init__(self, store: Store) -> None:
        """`store` caches each file's imports, because parsing them takes most of a second."""
        self._store = store
        self._stored_imports: dict[str, list[str]] = store.read_cache(IMPORTS_CACHE_KEY) or {}
        self._files: dict[Path, tuple[str, list[str]]] = {}
        self._closures: dict[frozenset[str | Path], str] = {}

    def compute_closure_digest(self, modules: Iterable[str | Path]) -> str:
        """Hash `modules` (names or files) with their transitive first-party imports.

        First-party modules are those of crcrisk and those beside a file in `modules`. Any other
        import contributes the version of its distribution.
        """
        roots = frozenset(modules)
        if roots not in self._closures:
            self._closures[roots] = self._hash_closure(roots)
        return self._closures[roots]

    def save_cache(self) -> None:
        used = dict(self._files.values())
        if used.keys() - self._stored_imports.keys():
            self._store.write_cache(IMPORTS_CACHE_KEY, used)

    def _hash_closure(self, roots: frozenset[str | Path]) -> str:
        files = [root for root in roots if isinstance(root, Path)]
        directories = {path.parent for path in files if not _is_packaged(path)}
        pending: list[str | Path] = list(roots)
        visited: set[str | Path] = set()
        digests, libraries = set(), set(_BASE_LIBRARIES)
        while pending:
            if (module := pending.pop()) in visited:
                continue
            visited.add(module)
            if isinstance(module, Path):
                digest, imports = self._read_file(module)
                digests.add(f"{module.name} {digest}")
                pending += [name for name in imports if not name.startswith(".")]
                pending += [path for name in imports for path in _find_relative_files(name, module)]
            elif paths := _find_module_files(module, directories):
                pending += paths
            elif (library := module.partition(".")[0]) not in sys.stdlib_module_names:
                libraries.add(library)
        versions = {library: _get_library_version(library) for library in sorted(libraries)}
        return compute_digest(sorted(digests), versions)

    def _read_file(self, path: Path) -> tuple[str, list[str]]:
        """Return the digest of the file at `path` and the names that it imports."""
        if path not in self._files:
            source = _read_packaged_file(path) if _is_packaged(path) else path.read_bytes()
            digest = hashlib.sha256(source).hexdigest()[:16]
            if digest not in _imports_by_digest:
                _imports_by_digest[digest] = self._stored_imports.get(digest) or sorted(
                    set(_list_imports(ast.parse(source).body))
                )
            self._files[path] = digest, _imports_by_digest[digest]
        return self._files[path]


@cache
def compute_package_digest() -> str:
    """Hash all of crcrisk's Python source and report templates."""
    paths = sorted(
        path for suffix in ("py", "html", "css") for path in PACKAGE_DIRECTORY.rglob(f"*.{suffix}")
    )
    return compute_digest([hashlib.sha256(_read_packaged_file(path)).hexdigest() for path in paths])


def _is_packaged(path: Path) -> bool:
    return path.is_relative_to(PACKAGE_DIRECTORY)


@cache
def _read_packaged_file(path: Path) -> bytes:
    """The process keeps running the code that it imported, so each file is read once."""
    return path.read_bytes()


def _list_imports(statements: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the dotted names that `statements` import at any depth, unless only for typing."""
    for statement in statements:
        match statement:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                prefix = "." * level + (f"{module}." if module else "")
                yield from (prefix + alias.name for alias in names)
            case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=runtime_branch):
                yield from _list_imports(runtime_branch)
            case ast.stmt() | ast.excepthandler() | ast.match_case():
                yield from _list_imports(ast.iter_child_nodes(statement))


def _find_relative_files(name: str, importer: Path) -> Iterable[Path]:
    level = len(name) - len(name.lstrip("."))
    return _walk_module_path(name[level:], importer.parents[level - 1]) if level else ()


def _find_module_files(name: str, directories: Iterable[Path]) -> list[Path]:
    if name.partition(".")[0] == PACKAGE_DIRECTORY.name:
        return _find_packaged_files(name)
    return [path for directory in directories for path in _walk_module_path(name, directory)]


@cache
def _find_packaged_files(name: str) -> list[Path]:
    return list(_walk_module_path(name, PACKAGE_DIRECTORY.parent))


def _walk_module_path(name: str, directory: Path) -> Iterator[Path]:
    """Yield the files under `directory` that importing `name` executes."""
    for part in name.split("."):
        for path in (directory / part / "__init__.py", directory / f"{part}.py"):
            if path.is_file():
                yield path
        directory /= part


@cache
def _get_library_version(module: str) -> list[str]:
    with suppress(metadata.PackageNotFoundError):
        return [metadata.version(_DISTRIBUTION_NAMES.get(module, module))]
    return [metadata.version(name) for name in _list_distributions().get(module, ())]


_list_distributions = cache(metadata.packages_distributions)
