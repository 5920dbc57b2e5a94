"""Fit a cross-validated elastic net to the columns of one table."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from crcrisk.errors import CrcriskError
from crcrisk.stats.defaults import ALPHAS, FOLDS, Estimator
from crcrisk.studies.composite.combine_input import read_score_table
from crcrisk.tables.writer import validate_output_path, write_table


class Combination(NamedTuple):
    coefficients: pd.DataFrame
    """`term` and `estimate`, on the original scale of each column."""
    cv: pd.DataFrame
    """A row for each mixing value and penalty."""


def combine(
    file: Path | str,
    outcome: str,
    out: Path | str,
    *,
    adjust: Sequence[str] = (),
    ignore: Sequence[str] = (),
    alphas: Sequence[float] = ALPHAS,
    folds: int = FOLDS,
    fold_column: str | None = None,
    estimator: Estimator = "B",
    seed: int = 0,
) -> Combination:
    """Select the elastic net with the best adjusted AUC, and write it to the directory `out`.

    Every column of `file` is a penalised score, except ids, PLINK's counts and phenotypes,
    `outcome`, `fold_column` and the columns in `ignore`. The columns in `adjust` are unpenalised
    confounders. `alphas` are the mixing values to try, `estimator` is that of the adjusted AUC, and
    `seed` determines the `folds` folds.
    """
    file, out = Path(file), Path(out)
    targets = out / "coefficients.csv", out / "cv.csv"
    if out.is_file():
        raise CrcriskError(f"{out} is a file. --out must be a directory.")
    for target in targets:
        validate_output_path(target, [file])
    if not alphas or not all(0 <= alpha <= 1 for alpha in alphas):
        raise CrcriskError(f"Each alpha must be from 0 (ridge) to 1 (lasso), got {list(alphas)}.")
    with ThreadPoolExecutor(1) as reader:
        pending_table = reader.submit(read_score_table, file, outcome, adjust, ignore, fold_column)
        # The solver takes a second to load, which reading a large file can use.
        from crcrisk.compiled import warm_up
        from crcrisk.stats.elastic_net_cv import cross_validate
        from crcrisk.studies.modelling.splits import assign_folds

        warm_up()
        table = pending_table.result()
    # Arrow would otherwise keep the parsed file's memory while the solver takes its own.
    pa.default_memory_pool().release_unused()
    people = table.people
    _check_folds(file, people, people["fold"].nunique() if fold_column else folds)
    fit = cross_validate(
        table.x,
        people["outcome"],
        people["fold"].factorize(sort=True)[0]
        if fold_column
        else assign_folds(people, folds, seed),
        np.arange(len(table.terms)) >= table.confounder_terms,
        alphas=alphas,
        estimator=estimator,
    )
    terms, estimates = ["intercept", *table.terms], [fit.intercept, *fit.coefficients]
    cv = pd.DataFrame(fit.build_rows()).rename(
        columns={"mean": "adjusted_auc", "kept": "scores_kept"}
    )
    result = Combination(pd.DataFrame({"term": terms, "estimate": estimates}), cv)
    for frame, target in zip(result, targets, strict=True):
        write_table(frame, target, inputs=[file])
    return result


def _check_folds(file: Path, people: pd.DataFrame, folds: int) -> None:
    cases = int(people["outcome"].sum())
    if not 2 <= folds <= min(cases, len(people) - cases):
        raise CrcriskError(
            f"{file} has {cases:,} cases and {len(people) - cases:,} controls, for {folds:,} "
            "folds. Cross-validation needs at least 2 folds, and a case and a control for each."
        )
