"""Numba decorators with the options that all kernels share.

Compiled code is cached per source file and releases the GIL. Division by zero returns infinity,
as in NumPy.
"""

from collections.abc import Callable
from typing import Any

from numba import njit


def _compile_function[F: Callable[..., Any]](function: F, **options: Any) -> F:
    compiled: F = njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    return compiled


def compile_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function`, allowing fused multiply-add but no reordering of sums."""
    return _compile_function(function, fastmath={"contract"})


def compile_reduction[F: Callable[..., Any]](function: F) -> F:
    """Compile `function`, allowing sums to be reordered so that they vectorize."""
    return _compile_function(function, fastmath={"reassoc", "nsz", "contract"})


def compile_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a small `function` that is inlined into its callers' inner loops."""
    return _compile_function(function, inline="always")


def compile_without_refcounts[F: Callable[..., Any]](function: F) -> F:
    """Compile a `function` that allocates no arrays, with reference counting disabled.

    `_nrt` is a private Numba option, so pyproject.toml bounds Numba's version.
    """
    return _compile_function(function, _nrt=False)


@compile_kernel
def warm_up() -> None:
    """Initialize Numba's runtime, which otherwise delays the first kernel call."""
