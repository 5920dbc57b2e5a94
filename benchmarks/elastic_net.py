"""`crcrisk combine` against cv.glmnet, as whole processes that read the same CSV file.

    python -m benchmarks.elastic_net [small] [wide] [collinear] [headline] [full]

Both get the same ten folds, 50 penalties and all cores. crcrisk also refits the
selected model. glmnet slows as columns grow more alike: in `collinear` all scores share a factor.
`full` is the multi-score paper's size, with five mixing values and no peer.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.timing import CRCRISK, time_process
from crcrisk.stats.defaults import FOLDS
from crcrisk.stats.elastic_net_cv import cross_validate
from crcrisk.stats.penalised_products import Floats
from crcrisk.tables.writer import write_table

SIZES = {
    "small": (2_000, 50),
    "wide": (500, 5_000),
    "collinear": (16_000, 550),
    "headline": (32_000, 1_100),
    "full": (64_665, 2_187),
}
ALPHA = 0.75
CONFOUNDERS = ("age", "sex", "platform")
MEMORY_LIMIT_MB = 4_000
_SCORES_PER_TRAIT = 5
_COMMON_FACTORS = 8
_PREDICTIVE_TRAITS = 30


def simulate_correlated_scores(people: int, scores: int, common_factor_sd: float) -> pd.DataFrame:
    """Several scores a trait, correlated from 0.2 to 0.98, and traits that share factors.

    `shared_by_all` is the SD of one more factor, which is in every trait.
    """
    random = np.random.default_rng(2025)
    trait_count = scores // _SCORES_PER_TRAIT
    loadings = random.normal(0, 0.6 / np.sqrt(_COMMON_FACTORS), (trait_count, _COMMON_FACTORS))
    traits = loadings @ random.normal(size=(_COMMON_FACTORS, people))
    traits += random.normal(0, 0.8, traits.shape)
    if common_factor_sd:
        traits += random.normal(0, common_factor_sd, people)
    age, (sex, platform) = random.integers(40, 90, people), random.integers(0, 2, (2, people))
    predictive = traits[:_PREDICTIVE_TRAITS]
    genetic = random.normal(0, 0.5 / np.sqrt(len(predictive)), len(predictive)) @ predictive
    risk = expit(0.02 * (age - 65) + 0.3 * sex - 0.3 * platform + genetic)
    columns = {
        "person_id": [f"p{number:06}" for number in range(people)],
        "outcome": (random.random(people) < risk).astype(int),
        "fold": 1 + np.arange(people) % FOLDS,
        **dict(zip(CONFOUNDERS, (age, sex, platform), strict=True)),
    }
    for number, fraction in enumerate(random.uniform(0.2, 0.98, scores)):
        noise = random.normal(0, np.sqrt(1 - fraction), people)
        columns[f"score{number}"] = (
            np.sqrt(fraction) * traits[random.integers(trait_count)] + noise
        ).round(5)
    return pd.DataFrame(columns)


def compute_objectives(x: Floats, y: Floats, solutions: Floats, penalties: Floats) -> Floats:
    """glmnet's objective for each row of `solutions`, whose first column is the intercept."""
    log_odds = solutions[:, 0] + x @ solutions[:, 1:].T
    loss = (np.logaddexp(0, log_odds) - y[:, None] * log_odds).mean(axis=0)
    slopes = np.abs(solutions[:, 1:] * x.std(axis=0))[:, len(CONFOUNDERS) :]
    penalty_sum = ((1 - ALPHA) / 2 * slopes**2 + ALPHA * slopes).mean(axis=1) * x.shape[1]
    return np.asarray(loss + penalties * penalty_sum)


def compare_objectives(reference: Floats, data: pd.DataFrame, out: Path) -> str:
    """Compare the objective of the model in `out`, and of its path, with `reference`."""
    x, y = data.iloc[:, 3:].to_numpy(dtype=float), data["outcome"].to_numpy(dtype=float)
    cv = pd.read_csv(out / "cv.csv")
    factors = np.arange(x.shape[1]) >= len(CONFOUNDERS)
    path = cross_validate(x, y, data["fold"], factors, alphas=[ALPHA]).best.path
    actual = np.column_stack([path.intercepts, path.coefficients])
    actual[cv["chosen"]] = pd.read_csv(out / "coefficients.csv")["estimate"]
    penalties = cv["penalty"].to_numpy()
    gaps = compute_objectives(x, y, actual, penalties) - compute_objectives(
        x, y, reference, penalties
    )
    if not cv["converged"].all() or gaps.max() > 1e-9:
        sys.exit(f"Not converged, or worse than glmnet's objective by {gaps.max():.1e}.")
    return f"our objective minus glmnet's, over the path: {gaps.min():.1e} to {gaps.max():.1e}"


def run_benchmark(name: str, directory: Path) -> None:
    data = simulate_correlated_scores(
        *SIZES[name], common_factor_sd=1 if name == "collinear" else 0
    )
    file, out = directory / "scores.csv", directory / "out"
    write_table(data, file)
    print(f"{name}: {SIZES[name][0]:,} people, {SIZES[name][1]:,} scores", flush=True)
    command: list[str | Path] = [CRCRISK, "combine", file, "--outcome=outcome", "--out", out]
    command += ["--fold-column=fold", *(f"--adjust={column}" for column in CONFOUNDERS)]
    if name == "full":
        del data
        actual = time_process(command)
        print(f"  crcrisk   {actual}\n{actual.output}")
        if actual.peak_mb > MEMORY_LIMIT_MB or not pd.read_csv(out / "cv.csv")["converged"].all():
            sys.exit("Not converged, or over the limit on memory.")
        return
    actual = time_process([*command, f"--alpha={ALPHA}"], repeats=3)
    print(f"  crcrisk   {actual}", flush=True)
    script, solutions = Path(__file__).with_suffix(".R"), directory / "glmnet.csv"
    peer = time_process(["Rscript", script, file, out / "cv.csv", solutions])
    ratios = peer.wall_seconds / actual.wall_seconds, peer.cpu_seconds / actual.cpu_seconds
    print(f"  cv.glmnet {peer}\n  {ratios[0]:.1f} times as fast; {ratios[1]:.1f} by CPU time")
    print(f"  {compare_objectives(pd.read_csv(solutions).to_numpy(), data, out)}", flush=True)


if __name__ == "__main__":
    for size_name in sys.argv[1:] or SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            run_benchmark(size_name, Path(scratch))
