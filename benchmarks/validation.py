"""`crcrisk validate` and the choice of a model, against R, on the same files.

Needs Rscript with data.table and pROC. Run as `python -m benchmarks.validation`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.timing import CRCRISK, Timing, time_process

# AUCs, their paired test, calibration and Youden's threshold: a part of what `validate` gives.
R_VALIDATE = """
suppressMessages({library(data.table); library(pROC)})
setDTthreads(0); d <- fread(commandArgs(TRUE)[1])
curves <- lapply(d[, .(a, b)], function(risk) {
  curve <- roc(d$y, risk, direction = "<", quiet = TRUE); lp <- qlogis(risk)
  print(ci.auc(curve)); print(coords(curve, "best")); print(mean((d$y - risk)^2))
  print(coef(glm(d$y ~ offset(lp), binomial))); print(coef(glm(d$y ~ lp, binomial)))
  curve
})
print(roc.test(curves$a, curves$b, method = "delong")$p.value)
"""
R_SUBSETS = """
library(data.table); d <- fread(commandArgs(TRUE)[1]); x <- as.matrix(d[, !"y"])
sets <- unlist(lapply(seq_len(ncol(x)), combn, x = colnames(x), simplify = FALSE), FALSE)
aic <- function(set) glm.fit(cbind(1, x[, set]), d$y, family = binomial())$aic
best <- which.min(unlist(parallel::mclapply(sets, aic, mc.cores = parallel::detectCores())))
cat(sets[[best]])
"""
PYTHON_SUBSETS = """
import sys, pandas
from crcrisk.stats.subsets import CandidateBlocks, find_best_subsets
d = pandas.read_csv(sys.argv[1], dtype=float)
y = d.pop("y").to_numpy()
blocks = CandidateBlocks({n: d[[n]].to_numpy().T for n in d}, y)
print(*find_best_subsets(blocks, 20, 12)[0].variables)
"""


def print_comparison(job: str, actual: Timing, peer: Timing) -> None:
    print(f"{job}\n  crcrisk {actual}\n  R       {peer}")
    print(f"  {peer.wall_seconds / actual.wall_seconds:.1f} times as fast")


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "rows.csv"
        for n in (36_000, 1_000_000):
            x, noise = rng.normal(size=(2, n))
            y = (rng.random(n) < expit(x - 3)).astype(int)
            rows = pd.DataFrame({"y": y, "a": expit(x - 3), "b": expit((x + noise) / 2 - 3)})
            rows.to_csv(path, index=False)
            options = ["--outcome", "y", "--risk", "a", "--risk", "b", "--out", directory]
            actual = time_process([CRCRISK, "validate", path, *options], repeats=2)
            peer = time_process(["Rscript", "-e", R_VALIDATE, path], repeats=2)
            print_comparison(f"Validate two risks on {n:,} rows", actual, peer)

        x = rng.normal(size=(40_000, 8))
        y = (rng.random(len(x)) < expit(x @ np.linspace(0, 0.5, 8) - 5)).astype(int)
        pd.DataFrame(x.round(4)).add_prefix("x").assign(y=y).to_csv(path, index=False)
        actual = time_process([sys.executable, "-c", PYTHON_SUBSETS, path])
        peer = time_process(["Rscript", "-e", R_SUBSETS, path])
        if actual.output.split() != peer.output.split():
            raise SystemExit(f"The best subsets differ: {actual.output} against {peer.output}")
        print_comparison("The best subsets of 8 variables by AIC, on 40,000 rows", actual, peer)


if __name__ == "__main__":
    main()
