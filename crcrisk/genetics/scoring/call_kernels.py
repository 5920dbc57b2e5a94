"""Compiled arithmetic on a block of hard calls: one row per variant, 32 people per 64-bit word.

Calls stay packed. A person's calls at four variants form a byte, so one look-up in a table of 256
sums adds four terms. `values` maps each variant's four codes, including the missing code, to
numbers. `sums`, `start` and `stop` are as in `dosage_kernels`.
"""

import numpy as np
from numpy.typing import NDArray

from crcrisk.compiled import compile_kernel
from crcrisk.genetics.records import Floats, Integers
from crcrisk.genetics.scoring.simd import (
    LINE_WIDTH,
    add_vectors,
    allocate_aligned_zeros,
    load_vector,
    multiply_add,
    store_vector,
)

Words = NDArray[np.uint64]

SCORE_GROUP_SIZE = LINE_WIDTH
_PERSON_BATCH_SIZE = 8192
_TABLE_BATCH_SIZE = 8
_LOW_BITS = np.uint64(0x5555555555555555)
_LOW_PAIRS = np.uint64(0x3333333333333333)
_LOW_NIBBLES = np.uint64(0x0F0F0F0F0F0F0F0F)
_EACH_BYTE = np.uint64(0x0101010101010101)
_1, _2, _4, _56 = np.uint64(1), np.uint64(2), np.uint64(4), np.uint64(56)


@compile_kernel
def _count_set_bits(word: np.uint64) -> np.uint64:
    """Return the population count of `word`. LLVM compiles this pattern to one instruction."""
    word = word - (word >> _1 & _LOW_BITS)
    word = (word & _LOW_PAIRS) + (word >> _2 & _LOW_PAIRS)
    return ((word + (word >> _4)) & _LOW_NIBBLES) * _EACH_BYTE >> _56


@compile_kernel
def compute_means(
    words: Words, included: Words, dosage_of_code: Floats, means: Floats, called: Integers
) -> None:
    """Fill `means` and `called`. `included` has the low bit of each included person's pair set."""
    person_count = np.int64(0)
    for j in range(len(included)):
        person_count += np.int64(_count_set_bits(included[j]))
    for v in range(len(words)):
        row = words[v]
        low = high = both = np.int64(0)
        for j in range(len(row)):
            low += np.int64(_count_set_bits(row[j] & included[j]))
            high += np.int64(_count_set_bits(row[j] >> _1 & included[j]))
            both += np.int64(_count_set_bits(row[j] & row[j] >> _1 & included[j]))
        counts = (person_count - low - high + both, low - both, high - both, both)
        total, count = 0.0, np.int64(0)
        for code in range(4):
            if dosage_of_code[code] >= 0:
                total += counts[code] * dosage_of_code[code]
                count += counts[code]
        means[v], called[v] = total / count, count


@compile_kernel
def _interleave_calls(words: Words, rows: Integers, first: int, count: int, out: Words) -> None:
    """Pack up to four `rows` into one byte per person: byte `j` of `out[k]` is person `4j + k`."""
    last = len(rows) - 1
    a, b = words[rows[0], first:], words[rows[min(1, last)], first:]
    c, d = words[rows[min(2, last)], first:], words[rows[min(3, last)], first:]
    for k in range(4):
        shift, pair, row = np.uint64(2 * k), _EACH_BYTE * np.uint64(3), out[k]
        for j in range(count):
            row[j] = (
                (a[j] >> shift & pair)
                | (b[j] >> shift & pair) << _2
                | (c[j] >> shift & pair) << _4
                | (d[j] >> shift & pair) << np.uint64(6)
            )


@compile_kernel
def _tabulate_sums(values: Floats, rows: Integers, weights: Floats, table: Floats) -> None:
    """Fill `table` with the sum of up to four terms for each combination of their calls."""
    table[0], size = 0.0, 1
    for t in range(4):
        for code in range(3, -1, -1):
            added = weights[t] * values[rows[t], code] if t < len(rows) else 0.0
            for i in range(size):
                table[code * size + i] = table[i] + added
        size *= 4


@compile_kernel
def add_terms(
    words: Words,
    values: Floats,
    bounds: Integers,
    rows: Integers,
    weights: Floats,
    sums: Floats,
    start: int,
    stop: int,
) -> None:
    """Add terms `bounds[s]` to `bounds[s + 1]` to `sums[s]`. `rows` indexes `words`."""
    width = (stop - start) // 32
    interleaved = np.zeros((4, 4, width), np.uint64)
    calls, tables = interleaved.view(np.uint8), np.empty((4, 256))
    ta, tb, tc, td = tables[0], tables[1], tables[2], tables[3]
    for s in range(len(sums)):
        total, end = sums[s, start:stop], bounds[s + 1]
        for batch_start in range(bounds[s], end, 16):
            groups = min((end - batch_start + 3) // 4, 4)
            for g in range(groups):
                group_terms = slice(batch_start + 4 * g, min(batch_start + 4 * g + 4, end))
                _tabulate_sums(values, rows[group_terms], weights[group_terms], tables[g])
                _interleave_calls(words, rows[group_terms], start // 32, width, interleaved[g])
            tables[groups:] = 0.0
            for k in range(4):
                a, b, c, d = calls[0, k], calls[1, k], calls[2, k], calls[3, k]
                every_fourth = total[k::4]
                if groups == 1:
                    for j in range(len(a)):
                        every_fourth[j] += ta[a[j]]
                else:
                    for j in range(len(a)):
                        every_fourth[j] += (ta[a[j]] + tb[b[j]]) + (tc[c[j]] + td[d[j]])


@compile_kernel
def _tabulate_scores(values: Floats, weights: Floats, tables: Floats) -> None:
    """Apply `_tabulate_sums` to successive groups of four variants, for a vector of scores."""
    for g in range(_TABLE_BATCH_SIZE):
        table, size = tables[g * 256 * LINE_WIDTH :], 1
        table[:LINE_WIDTH] = 0.0
        for v in range(4 * g, 4 * g + 4):
            weight = load_vector(weights, min(v, len(values) - 1) * LINE_WIDTH, LINE_WIDTH)
            for code in range(3, -1, -1):
                value = values[v, code] if v < len(values) else 0.0
                for i in range(size):
                    entry = multiply_add(
                        load_vector(table, i * LINE_WIDTH, LINE_WIDTH), weight, value
                    )
                    store_vector(table, (code * size + i) * LINE_WIDTH, entry)
            size *= 4


@compile_kernel
def add_product(
    words: Words,
    values: Floats,
    rows: Integers,
    weights: Floats,
    scores: Integers,
    sums: Floats,
    start: int,
    stop: int,
) -> None:
    """Add to `scores`, eight per look-up. `values` and `weights` are indexed like `rows`."""
    tables = allocate_aligned_zeros(_TABLE_BATCH_SIZE * 256 * LINE_WIDTH)
    totals = allocate_aligned_zeros(_PERSON_BATCH_SIZE * LINE_WIDTH)
    batches = -(-len(rows) // (4 * _TABLE_BATCH_SIZE))
    interleaved = np.zeros(
        (batches * _TABLE_BATCH_SIZE, 4, _PERSON_BATCH_SIZE // 32 + 1), np.uint64
    )
    calls = interleaved.view(np.uint8)
    for first in range(start, stop, _PERSON_BATCH_SIZE):
        quarter = min(_PERSON_BATCH_SIZE, stop - first) // 4
        for g in range(-(-len(rows) // 4)):
            _interleave_calls(
                words, rows[4 * g : 4 * g + 4], first // 32, quarter // 8, interleaved[g]
            )
        for group in range(len(weights)):
            totals[:] = 0.0
            for batch in range(batches):
                top = batch * 4 * _TABLE_BATCH_SIZE
                _tabulate_scores(values[top:], weights[group, top:], tables)
                batch_calls = calls[batch * _TABLE_BATCH_SIZE :]
                for k in range(4):
                    for j in range(quarter):
                        total = load_vector(totals, (k * quarter + j) * LINE_WIDTH, LINE_WIDTH)
                        for g in range(_TABLE_BATCH_SIZE):
                            total = add_vectors(
                                total,
                                load_vector(
                                    tables,
                                    (g * 256 + batch_calls[g, k, j]) * LINE_WIDTH,
                                    LINE_WIDTH,
                                ),
                            )
                        store_vector(totals, (k * quarter + j) * LINE_WIDTH, total)
            for lane, score in enumerate(scores[group * LINE_WIDTH : (group + 1) * LINE_WIDTH]):
                out, added = sums[score, first:], totals[lane::LINE_WIDTH]
                for j in range(quarter):
                    for k in range(4):
                        out[np.uint64(4 * j + k)] += added[np.uint64(k * quarter + j)]
