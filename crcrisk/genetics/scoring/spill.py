"""Spill arrays to disk, so that memory use does not grow with the number of weights."""

import os
import tempfile
import threading
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_MAX_MEMORY_BYTES = 200_000_000


@dataclass(frozen=True)
class SpilledArray:
    descriptor: int
    offset: int
    length: int
    dtype: np.dtype[Any]

    def __getitem__(self, selection: slice) -> NDArray[Any]:
        start, stop, _ = selection.indices(self.length)
        array = np.empty(stop - start, self.dtype)
        os.preadv(
            self.descriptor, [array.view(np.uint8).data], self.offset + start * array.itemsize
        )
        return array


StoredArray = NDArray[Any] | SpilledArray
"""Slicing either type returns an array."""


class SpillFile:
    """A thread-safe anonymous temporary file for arrays beyond `_MAX_MEMORY_BYTES`."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        self._memory_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def store_array(self, array: NDArray[Any]) -> StoredArray:
        with self._lock:
            if self._memory_bytes + array.nbytes <= _MAX_MEMORY_BYTES:
                self._memory_bytes += array.nbytes
                return array
            offset = self._file.tell()
            try:
                self._file.write(array.view(np.uint8).data)
                self._file.flush()
            except OSError as error:
                raise OSError(
                    f"Cannot write the weights to {tempfile.gettempdir()}: {error.strerror}. "
                    "Set TMPDIR to a directory with 50 bytes free per row of weights."
                ) from None
        return SpilledArray(self._file.fileno(), offset, len(array), array.dtype)
