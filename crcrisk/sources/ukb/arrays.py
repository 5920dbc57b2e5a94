"""Array operations for a block's million rows. Arrow's are several times slower with nulls."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

type Indices = NDArray[np.int32]
type Mask = NDArray[np.bool_]


def take_values(values: NDArray[Any], indices: Indices) -> NDArray[Any]:
    """Return `values[indices]`, read-only, without NumPy's index widening and bounds checks."""
    integers = pa.array(values.view(f"i{values.itemsize}"))
    result: NDArray[Any] = pc.take(integers, pa.array(indices), boundscheck=False).to_numpy()
    return result.view(values.dtype)


@dataclass(frozen=True)
class EncodedText:
    """A dictionary-encoded text column whose `values` may repeat or be null."""

    values: pa.Array
    indices: Indices

    @cached_property
    def is_valid(self) -> Mask:
        return take_values(np.asarray(self.values.is_valid()), self.indices)

    def fill_nulls(self, fallback: EncodedText) -> EncodedText:
        # Arithmetic is faster than `np.where`, which branches on every row.
        shifted = (self.indices + np.int32(len(fallback.values))) * self.is_valid
        values = pa.concat_arrays([fallback.values, self.values])
        return EncodedText(values, np.maximum(shifted, fallback.indices, out=shifted))

    def to_arrow(self) -> pa.DictionaryArray:
        encoded = self.values.dictionary_encode()
        indices = take_values(encoded.indices.fill_null(-1).to_numpy(), self.indices)
        if encoded.null_count:
            indices = _build_nullable(indices, indices >= 0, pa.int32())
        return pa.DictionaryArray.from_arrays(indices, encoded.dictionary, safe=False)


def convert_to_arrow(values: EncodedText | pa.Array | NDArray[Any]) -> pa.Array:
    """Convert `values`. A NumPy array holds flags, floats or dates; NaN and NaT become null."""
    if isinstance(values, EncodedText):
        return values.to_arrow()
    if isinstance(values, pa.Array):
        return values
    if values.dtype.kind == "b":
        return pa.Array.from_buffers(pa.bool_(), len(values), [None, _pack_bits(values)])
    if values.dtype.kind == "f":
        return _build_nullable(values, ~np.isnan(values), pa.float64())
    return _build_nullable(values.view(np.int64).astype(np.int32), ~np.isnat(values), pa.date32())


def _build_nullable(values: NDArray[Any], is_valid: Mask, arrow_type: pa.DataType) -> pa.Array:
    buffers = [_pack_bits(is_valid), pa.py_buffer(values)]
    return pa.Array.from_buffers(arrow_type, len(values), buffers)


def _pack_bits(mask: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))
