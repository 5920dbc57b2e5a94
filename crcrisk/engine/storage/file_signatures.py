"""Content digests of input files, cached under each file's size, times and inode."""

import hashlib
import math
import time
from contextlib import suppress
from pathlib import Path

from crcrisk import progress
from crcrisk.engine.model.digest import compute_digest
from crcrisk.engine.storage.store import Store
from crcrisk.parallel import map_in_threads

MISSING_FILE = "missing"
_CHUNK_BYTES = 2**22
# A second write within the file system's timestamp resolution would not change the cache key.
_TIMESTAMP_RESOLUTION_NS = 2 * 10**9
_MIN_CACHED_BYTES = 2**16


class FileSignatures:
    """Each signature is computed once, so that a run sees one state of each file."""

    def __init__(self, store: Store, max_hashed_bytes: float = math.inf) -> None:
        """An uncached file larger than `max_hashed_bytes` is identified by its metadata."""
        self._store, self._max_hashed_bytes = store, max_hashed_bytes
        self._signatures: dict[Path, str] = {}

    def __getitem__(self, path: Path) -> str:
        if path not in self._signatures:
            self._signatures[path] = self._compute_signature(path)
        return self._signatures[path]

    def list_signatures(self, paths: list[Path]) -> list[str]:
        return list(map_in_threads(self.__getitem__, paths))

    def has_changed(self, path: Path) -> bool:
        return self._compute_signature(path) != self[path]

    def _compute_signature(self, path: Path) -> str:
        if path.is_dir():
            parts = {
                str(part.relative_to(path)): self._compute_signature(part)
                for part in _list_parts(path)
            }
            return f"{len(parts)} parts, {compute_digest(parts)}"
        try:
            status = path.stat()
        except FileNotFoundError:
            return MISSING_FILE
        if status.st_size < _MIN_CACHED_BYTES:
            return compute_file_signature(path)
        metadata = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        cached = self._store.read_cache(key := _format_cache_key(path))
        if cached and cached["metadata"] == metadata:
            return str(cached["signature"])
        if status.st_size > self._max_hashed_bytes:
            return f"unhashed {compute_digest(metadata)}"
        is_cacheable = time.time_ns() - status.st_ctime_ns > _TIMESTAMP_RESOLUTION_NS
        signature = compute_file_signature(path)
        if is_cacheable:
            with suppress(OSError):  # A reader of the project may lack write permission.
                self._store.write_cache(key, {"metadata": metadata, "signature": signature})
        return signature


def compute_file_signature(path: Path) -> str:
    """Return the SHA-256 digest of the file at `path`."""
    digest = hashlib.sha256()
    with (
        path.open("rb") as file,
        progress.track_progress(f"Hashing {path.name}", path.stat().st_size) as add_progress,
    ):
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
            add_progress(len(chunk))
    return f"sha256 {digest.hexdigest()}"


def list_signature_cache_keys(path: Path) -> list[str]:
    return [_format_cache_key(part) for part in (_list_parts(path) if path.is_dir() else [path])]


def measure_bytes(path: Path) -> int:
    """Return the size of the file or directory at `path`, or 0 if it does not exist."""
    parts = _list_parts(path) if path.is_dir() else [path]
    return sum(part.stat().st_size for part in parts if part.exists())


def _list_parts(directory: Path) -> list[Path]:
    return sorted(part for part in directory.rglob("[!._]*") if part.is_file())


def _format_cache_key(path: Path) -> str:
    return f"file-{compute_digest(path)}"
