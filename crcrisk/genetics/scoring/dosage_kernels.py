"""Compiled arithmetic on a block of float32 dosages: one row per variant, negative if missing.

`sums` is float64 with one row per score. A kernel writes only the people from `start` to `stop`, so
threads can use the same `sums`.
"""

import numpy as np
from numpy.typing import NDArray

from crcrisk.compiled import compile_inline, compile_kernel, compile_reduction
from crcrisk.genetics.records import Floats, Integers
from crcrisk.genetics.scoring.simd import (
    VECTOR_WIDTH,
    add_vectors,
    allocate_aligned_zeros,
    load_vector,
    multiply_add,
    store_vector,
)

Dosages = NDArray[np.float32]

SCORE_GROUP_SIZE = 6
# An odd number of variants keeps the parts of a tile from competing for the same cache sets.
_TILE_PEOPLE, _TILE_VARIANTS = 1024, 49
_PERSON_BATCH_SIZE = 2048


@compile_reduction
def compute_means(
    block: Dosages, included: NDArray[np.uint8], means: Floats, called: Integers
) -> None:
    for v in range(len(block)):
        row, total, count = block[v], np.float64(0), np.int32(0)
        for i in range(len(row)):
            counted = (row[i] >= 0) & (included[i] != 0)
            total += row[i] if counted else np.float32(0)
            count = np.int32(count + counted)
        means[v], called[v] = total / count, count


@compile_kernel
def _transform_dosage(dosage: float, knot: float, fill: float, is_identity: bool) -> float:
    if is_identity:
        return dosage
    return fill if dosage < 0 else max(dosage - knot, 0.0)


@compile_kernel
def add_terms(
    block: Dosages,
    complete: bool,
    knot: float,
    fill: Floats,
    bounds: Integers,
    rows: Integers,
    weights: Floats,
    sums: Floats,
    start: int,
    stop: int,
) -> None:
    """Add `weight * max(dosage - knot, 0)`, or `weight * fill` where the dosage is missing.

    Score `s` has the terms from `bounds[s]` to `bounds[s + 1]`, and `rows` indexes `block`.
    `complete` means that no included person's dosage is missing, which doubles the speed.
    """
    is_identity = complete and knot == 0
    for first in range(start, stop, _PERSON_BATCH_SIZE):
        last = min(first + _PERSON_BATCH_SIZE, stop)
        for s in range(len(sums)):
            total, t = sums[s, first:last], bounds[s]
            while t + 4 <= bounds[s + 1]:
                a, b = block[rows[t], first:last], block[rows[t + 1], first:last]
                c, d = block[rows[t + 2], first:last], block[rows[t + 3], first:last]
                wa, wb, wc, wd = weights[t], weights[t + 1], weights[t + 2], weights[t + 3]
                fa, fb, fc, fd = (
                    fill[rows[t]],
                    fill[rows[t + 1]],
                    fill[rows[t + 2]],
                    fill[rows[t + 3]],
                )
                for i in range(len(total)):
                    one = wa * _transform_dosage(
                        a[i], knot, fa, is_identity
                    ) + wb * _transform_dosage(b[i], knot, fb, is_identity)
                    two = wc * _transform_dosage(
                        c[i], knot, fc, is_identity
                    ) + wd * _transform_dosage(d[i], knot, fd, is_identity)
                    total[i] += one + two
                t += 4
            for rest in range(t, bounds[s + 1]):
                a, wa, fa = block[rows[rest], first:last], weights[rest], fill[rows[rest]]
                for i in range(len(total)):
                    total[i] += wa * _transform_dosage(a[i], knot, fa, is_identity)


@compile_kernel
def add_product(
    block: Dosages,
    fill: Floats,
    rows: Integers,
    weights: Floats,
    scores: Integers,
    sums: Floats,
    start: int,
    stop: int,
) -> None:
    """Add a matrix product to `scores`. `weights` is (group of six scores, row, score)."""
    # A tile stores the variants of `VECTOR_WIDTH` people contiguously, in multiplication order.
    tile = allocate_aligned_zeros(_TILE_VARIANTS * _TILE_PEOPLE)
    totals = allocate_aligned_zeros(len(weights) * SCORE_GROUP_SIZE * _TILE_PEOPLE)
    dosages = allocate_aligned_zeros(_TILE_PEOPLE)
    for first in range(start, stop, _TILE_PEOPLE):
        last = min(first + _TILE_PEOPLE, stop)
        totals[:] = 0.0
        for top in range(0, len(rows), _TILE_VARIANTS):
            count = min(_TILE_VARIANTS, len(rows) - top)
            for v in range(count):
                row, missing = block[rows[top + v], first:last], fill[rows[top + v]]
                for i in range(len(row)):
                    dosages[i] = missing if row[i] < 0 else row[i]
                for i in range(0, len(row), VECTOR_WIDTH):
                    store_vector(
                        tile,
                        i * _TILE_VARIANTS + v * VECTOR_WIDTH,
                        load_vector(dosages, i, VECTOR_WIDTH),
                    )
            for i in range(0, last - first, VECTOR_WIDTH):
                for group in range(len(weights)):
                    offset = (i * len(weights) + group * VECTOR_WIDTH) * SCORE_GROUP_SIZE
                    _multiply_tile(
                        tile, i * _TILE_VARIANTS, weights[group, top : top + count], totals, offset
                    )
        for s in range(len(scores)):
            for i in range(0, last - first, VECTOR_WIDTH):
                offset = scores[s] * sums.shape[1] + first + i
                added = load_vector(
                    totals, i * len(weights) * SCORE_GROUP_SIZE + s * VECTOR_WIDTH, VECTOR_WIDTH
                )
                store_vector(
                    sums, offset, add_vectors(load_vector(sums, offset, VECTOR_WIDTH), added)
                )


@compile_inline
def _multiply_tile(tile: Floats, start: int, weights: Floats, totals: Floats, offset: int) -> None:
    a, b = (
        load_vector(totals, offset, VECTOR_WIDTH),
        load_vector(totals, offset + VECTOR_WIDTH, VECTOR_WIDTH),
    )
    c, d = (
        load_vector(totals, offset + 2 * VECTOR_WIDTH, VECTOR_WIDTH),
        load_vector(totals, offset + 3 * VECTOR_WIDTH, VECTOR_WIDTH),
    )
    e, f = (
        load_vector(totals, offset + 4 * VECTOR_WIDTH, VECTOR_WIDTH),
        load_vector(totals, offset + 5 * VECTOR_WIDTH, VECTOR_WIDTH),
    )
    for v in range(len(weights)):
        x = load_vector(tile, start + v * VECTOR_WIDTH, VECTOR_WIDTH)
        a, b = multiply_add(a, x, weights[v, 0]), multiply_add(b, x, weights[v, 1])
        c, d = multiply_add(c, x, weights[v, 2]), multiply_add(d, x, weights[v, 3])
        e, f = multiply_add(e, x, weights[v, 4]), multiply_add(f, x, weights[v, 5])
    store_vector(totals, offset, a)
    store_vector(totals, offset + VECTOR_WIDTH, b)
    store_vector(totals, offset + 2 * VECTOR_WIDTH, c)
    store_vector(totals, offset + 3 * VECTOR_WIDTH, d)
    store_vector(totals, offset + 4 * VECTOR_WIDTH, e)
    store_vector(totals, offset + 5 * VECTOR_WIDTH, f)
