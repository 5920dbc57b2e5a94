from pathlib import Path
from typing import Annotated

import typer

from crcrisk import progress
from crcrisk.stats.defaults import ALPHAS, FOLDS, Estimator


def run_command(
    file: Annotated[
        Path,
        typer.Argument(help="A row per person and a column per score. CSV, TSV, xlsx or Parquet."),
    ],
    outcome: Annotated[str, typer.Option(help="The column of 1 and 0, or yes and no.")],
    out: Annotated[Path, typer.Option(help="The directory for coefficients.csv and cv.csv.")],
    adjust: Annotated[
        list[str] | None,
        typer.Option(help="A confounder, such as age: unpenalised, and adjusted for. Repeats."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(help="A column that is not a score. Repeats.")
    ] = None,
    alpha: Annotated[
        list[float] | None,
        typer.Option(
            help="A mixing value, from 0 (ridge) to 1 (lasso). Repeats.",
            show_default=", ".join(f"{alpha:g}" for alpha in ALPHAS),
        ),
    ] = None,
    folds: Annotated[int, typer.Option(help="Folds of cross-validation.")] = FOLDS,
    fold_column: Annotated[
        str | None, typer.Option(help="A column that gives each row's fold, instead of --folds.")
    ] = None,
    estimator: Annotated[Estimator, typer.Option(help="The estimator of the adjusted AUC.")] = "B",
    seed: Annotated[int, typer.Option(help="The seed for assigning folds.")] = 0,
) -> None:
    """Combine many scores into one with a cross-validated elastic net.

    Every column is a score, except ids, PLINK's phenotypes and counts, and those that the options
    name. Tries 50 penalties for each mixing value, and keeps the pair with the best
    confounder-adjusted AUC.
    """
    from crcrisk.studies.composite.combine import combine

    cv = combine(
        file,
        outcome,
        out,
        adjust=adjust or (),
        ignore=ignore or (),
        alphas=alpha or ALPHAS,
        folds=folds,
        fold_column=fold_column,
        estimator=estimator,
        seed=seed,
    ).cv
    selected = cv[cv["chosen"]].iloc[0]
    print(
        f"Scores kept: {selected['scores_kept']:,} (alpha {selected['alpha']:g}, penalty "
        f"{selected['penalty']:.4g})\n"
        f"Cross-validated adjusted AUC (estimator {estimator}): {selected['adjusted_auc']:.3f}, "
        f"SE {selected['se']:.3f}\n"
        "As the best of many, that AUC is optimistic. Validate the combination on other people."
    )
    if unconverged_count := int((~cv["converged"]).sum()):
        progress.log_info(
            f"Warning: {unconverged_count} of {len(cv)} fits did not converge, and were skipped."
        )
    progress.log_info(f"Wrote coefficients.csv and cv.csv in {out}.")
