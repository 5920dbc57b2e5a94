"""SIMD vectors of float64 for compiled code.

Numba vectorises loops, but cannot keep running sums in vector registers, which a fast matrix
product requires. These intrinsics compile to native vector instructions and do no bounds checking.
After editing this module, delete Numba's cache (`__pycache__`).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba import config, extending, types
from numba.extending import models, register_model

from crcrisk.compiled import compile_kernel
from crcrisk.genetics.records import Floats

_FEATURES = config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
LINE_WIDTH = 8
"""The number of float64 values in a cache line."""
VECTOR_WIDTH = 32 if "+avx512f" in _FEATURES and config.CPU_NAME is None else 8
"""The maximum width at which six running sums fit in the vector registers."""


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"float64x{count}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_value: _VectorType) -> None:
        super().__init__(manager, vector_value, ir.VectorType(ir.DoubleType(), vector_value.count))


def _define_intrinsic(definition: Callable[..., Any]) -> Any:
    return extending.intrinsic(prefer_literal=True)(definition)


def _compute_address(
    context: Any, builder: Any, signature: Any, arguments: Any, vector: Any
) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


@_define_intrinsic
def load_vector(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Load `count` values of the contiguous `array` from flat `index`. `count` is a constant."""
    vector_value = _VectorType(count.literal_value)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(vector_value)
        address = _compute_address(context, builder, signature, arguments, vector)
        return builder.load(address, typ=vector, align=8)

    return vector_value(array, types.intp, count), generate_code


@_define_intrinsic
def store_vector(_: Any, array: Any, index: Any, vector_value: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _compute_address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=8)

    return types.void(array, types.intp, vector_value), generate_code


@_define_intrinsic
def add_vectors(_: Any, left: Any, right: Any) -> Any:
    return left(left, left), lambda _, builder, __, arguments: builder.fadd(*arguments)


@_define_intrinsic
def multiply_add(_: Any, total: Any, vector_value: Any, factor: Any) -> Any:
    """Return `total + vector_value * factor`, where `factor` is a scalar."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, values, number = arguments
        first = builder.insert_element(values, number, ir.IntType(32)(0))
        broadcast = builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), total.count)(None)
        )
        return builder.fadd(
            sums, builder.fmul(values, broadcast, flags=["contract"]), flags=["contract"]
        )

    return total(total, total, types.float64), generate_code


@compile_kernel
def allocate_aligned_zeros(size: int) -> Floats:
    """Return `size` zeros aligned to a cache line, so that no load crosses two lines."""
    buffer = np.zeros(size + LINE_WIDTH)
    skipped = -(np.int64(buffer.ctypes.data) // buffer.itemsize) % LINE_WIDTH
    return buffer[skipped : skipped + size]
