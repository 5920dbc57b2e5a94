"""Products of a block of the design matrix with the vectors of a few fits.

BLAS first packs the large matrix, which for so few fits costs more than the arithmetic. These
kernels read it in place, four columns and two fits at a time, and skip inactive columns. `columns`
is the transposed matrix, and the number of fits must be even.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crcrisk.compiled import compile_reduction

Floats = NDArray[np.floating[Any]]


@compile_reduction
def add_products(
    columns: Floats, start: int, active: NDArray[np.intp], slopes: Floats, sums: Floats
) -> None:
    """Add `slopes @ columns[active, start:stop]` to `sums`. `active` has a multiple of 4 items."""
    fit_count, row_count = sums.shape
    for j in range(0, len(active), 4):
        a, b = columns[active[j], start:], columns[active[j + 1], start:]
        c, d = columns[active[j + 2], start:], columns[active[j + 3], start:]
        for fit in range(0, fit_count, 2):
            first, second, s, t = sums[fit], sums[fit + 1], slopes[fit, j:], slopes[fit + 1, j:]
            sa, sb, sc, sd, ta, tb, tc, td = s[0], s[1], s[2], s[3], t[0], t[1], t[2], t[3]
            for i in range(row_count):
                w, x, y, z = a[i], b[i], c[i], d[i]
                first[i] += sa * w + sb * x + sc * y + sd * z
                second[i] += ta * w + tb * x + tc * y + td * z


@compile_reduction
def compute_cross_products(columns: Floats, start: int, residuals: Floats, out: Floats) -> None:
    """Write `residuals @ columns[:, start:stop].T` to `out`, which must hold zeros."""
    fit_count, row_count = residuals.shape
    zero, last = out[0, 0], len(columns) - 1
    for j in range(0, len(columns), 4):
        jb, jc, jd = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        a, b, c, d = (
            columns[j, start:],
            columns[jb, start:],
            columns[jc, start:],
            columns[jd, start:],
        )
        for fit in range(0, fit_count, 2):
            first, second, s, t = residuals[fit], residuals[fit + 1], out[fit], out[fit + 1]
            sa = sb = sc = sd = ta = tb = tc = td = zero
            for i in range(row_count):
                u, v = first[i], second[i]
                sa, sb, sc, sd = sa + u * a[i], sb + u * b[i], sc + u * c[i], sd + u * d[i]
                ta, tb, tc, td = ta + v * a[i], tb + v * b[i], tc + v * c[i], td + v * d[i]
            s[j], s[jb], s[jc], s[jd] = sa, sb, sc, sd
            t[j], t[jb], t[jc], t[jd] = ta, tb, tc, td
