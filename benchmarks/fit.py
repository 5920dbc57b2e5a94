"""`crcrisk fit` against rms::lrm with validate: 200 resamples of 20 parameters, whole process.

Needs Rscript with data.table and rms. Run as `python -m benchmarks.fit [ROW_COUNT]`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.survival import require_agreement
from benchmarks.timing import CRCRISK, time_process
from benchmarks.validation import print_comparison

COLUMNS = [f"x{index}" for index in range(20)]
FORMULA = " + ".join(COLUMNS)
RESAMPLES = 200
R_FIT = f"""
suppressMessages({{library(data.table); library(rms)}})
d <- fread(commandArgs(TRUE)[1]); set.seed(1)
fit <- lrm(y ~ {FORMULA}, data = d, x = TRUE, y = TRUE)
corrected <- validate(fit, B = {RESAMPLES})[, "index.corrected"]
cat("", format(c(coef(fit)[2], corrected["Dxy"] / 2 + 0.5), digits = 12))
"""


def main() -> None:
    row_count = int(sys.argv[1]) if sys.argv[1:] else 50_000
    rng = np.random.default_rng(0)
    design = rng.normal(size=(row_count, len(COLUMNS))).round(4)
    risks = expit(design @ np.linspace(0.4, -0.1, len(COLUMNS)) - 3)
    rows = pd.DataFrame(design, columns=COLUMNS).assign(y=(rng.random(row_count) < risks) * 1)
    with tempfile.TemporaryDirectory() as directory:
        path, out = Path(directory) / "rows.csv", Path(directory) / "out"
        rows.to_csv(path, index=False)
        options = f"--outcome y --shrinkage none --resamples {RESAMPLES}".split()
        command: list[str | Path] = [
            CRCRISK,
            "fit",
            path,
            *options,
            "--formula",
            FORMULA,
            "--out",
            out,
        ]
        actual, peer = (
            time_process(command, repeats=2),
            time_process(["Rscript", "-e", R_FIT, path]),
        )
        coefficient = pd.read_csv(out / "coefficients.csv", index_col="term")["estimate"]["x0"]
        auc = pd.read_csv(out / "metrics.csv", index_col="metric")["estimate"]["corrected_auc"]
    require_agreement("The first coefficient", coefficient, peer.output.split()[-2], 1e-5)
    require_agreement("The corrected AUC", auc, peer.output.split()[-1], 0.005)
    print_comparison(f"Fit with {RESAMPLES} resamples, {row_count:,} rows", actual, peer)


if __name__ == "__main__":
    main()
