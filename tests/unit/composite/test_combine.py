import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from crcrisk.errors import CrcriskError
from crcrisk.studies.composite.combine import combine
from tests.unit.stats.penalised_cases import compute_optimality_violation

OPTIONS = {"adjust": ["age", "sex"], "alphas": [0.5], "folds": 4}


@pytest.fixture
def scores():
    random = np.random.default_rng(1)
    x = (random.normal(size=(600, 8)) + random.normal(size=(600, 1))).round(4)
    age = random.integers(40, 80, 600)
    return pd.DataFrame(
        {
            "person_id": [f"{number:04}" for number in range(600)],
            "case": (random.logistic(size=600) < x[:, 0] - x[:, 1] + (age - 70) / 20).astype(int),
            "age": age,
            "sex": random.choice(["female", "male"], 600),
            **{f"PGS{j}": column for j, column in enumerate(x.T)},
        }
    )


def run_combine(frame, directory, **options):
    frame.to_csv(directory / "scores.csv", index=False)
    return combine(directory / "scores.csv", "case", directory / "out", **OPTIONS | options)


def test_the_written_model_is_the_optimum_at_the_best_penalty(scores, tmp_path):
    run_combine(scores, tmp_path)
    actual = pd.read_csv(tmp_path / "out/coefficients.csv", index_col="term")["estimate"]
    cv = pd.read_csv(tmp_path / "out/cv.csv")
    assert list(actual.index) == ["intercept", "age", "sex=male", *scores.columns[4:]]
    assert actual["PGS0"] > 0.3 > -0.3 > actual["PGS1"]
    assert len(cv) == 50
    assert cv["penalty"].iloc[-1] / cv["penalty"].iloc[0] == pytest.approx(0.005)
    (best,) = cv[cv["chosen"]].itertuples()
    assert best.adjusted_auc == cv["adjusted_auc"].max()
    x = scores.assign(sex=scores["sex"] == "male").iloc[:, 2:].to_numpy(dtype=float)
    fit = actual.iloc[0], actual.to_numpy()[1:], 0.5, best.penalty
    assert (
        compute_optimality_violation(x, scores["case"].to_numpy(), *fit, (np.arange(10) > 1) * 1.0)
        < 1e-9
    )


@pytest.mark.parametrize("dropped", [[], ["person_id"]])
def test_the_order_of_rows_changes_nothing(scores, tmp_path, dropped):
    scores = scores.drop(columns=dropped)
    first, second = (
        run_combine(scores, tmp_path),
        run_combine(scores.sample(frac=1, random_state=1), tmp_path),
    )
    assert first.cv.equals(second.cv)
    assert first.coefficients.equals(second.coefficients)


@pytest.mark.parametrize(
    ("column", "value", "options", "message"),
    [
        ("PGS3", None, {}, "line 7, column 'PGS3': the value is missing"),
        ("age", "old", {}, "line 7, column 'age': the value is not a number"),
        ("case", 2, {}, "line 7, column 'case'"),
        ("person_id", "0001", {}, "repeats"),
        ("age", 50, {"adjust": ["agee"]}, "no column 'agee'"),
        ("age", 50, {"adjust": ["age"]}, "column 'sex': the value is not a number.*--ignore"),
        ("PGS7", "x", {"adjust": ["age", "sex", "PGS7"]}, "line 7, column 'PGS7'"),
        ("age", 50, {"ignore": ["Age"]}, "named twice"),
        ("age", 50, {"alphas": [2]}, "alpha"),
        ("age", 50, {"folds": 500}, "a case and a control for each"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(
    scores, tmp_path, column, value, options, message
):
    scores = scores.astype(object)
    scores.loc[5, column] = value
    with pytest.raises(CrcriskError, match=message):
        run_combine(scores, tmp_path, **options)
    assert not (tmp_path / "out").exists()


def test_a_singleton_level_is_rejected(scores, tmp_path):
    scores["chip"] = ["new.", "NEW", "new", "old"] + ["new", "old"] * 298
    with pytest.raises(CrcriskError, match="line 2, column 'chip': the value is a level"):
        run_combine(scores, tmp_path, adjust=["age", "sex", "chip"])


def build_sscore(scores):
    """With the columns of plink2 2.00a3.5, given every `cols=` and a second phenotype."""
    counts = np.arange(600) % 7
    return pd.DataFrame(
        {
            "#FID": 0,
            "IID": scores["person_id"],
            "SID": 0,
            "PHENO1": scores["case"] + 1,
            "polyps": scores["case"] * counts,
            "ALLELE_CT": 100 - counts,
            "DENOM": 100 - counts,
            "NAMED_ALLELE_DOSAGE_SUM": 50 + counts,
            **{f"SCORE{j + 1}_AVG": scores[f"PGS{j}"] / 100 for j in range(2)},
            **{f"SCORE{j + 1}_SUM": scores[f"PGS{j}"] for j in range(2)},
        }
    )


@pytest.mark.parametrize(
    ("outcome", "ignore"), [("PHENO1", []), ("case", []), ("case", ["ALLELE_CT", "DENOM"])]
)
def test_only_the_scores_of_a_plink_file_are_combined(scores, tmp_path, outcome, ignore):
    expected = run_combine(
        scores[["person_id", "case", "PGS0", "PGS1"]], tmp_path, adjust=[]
    ).coefficients
    file = tmp_path / "plink2.sscore"
    added = {"case": scores["case"], "eid": scores["person_id"]} if outcome == "case" else {}
    build_sscore(scores).assign(**added).to_csv(file, sep="\t", index=False)
    actual = combine(file, outcome, tmp_path, ignore=ignore, alphas=[0.5], folds=4).coefficients
    assert list(actual["term"]) == ["intercept", "SCORE1_SUM", "SCORE2_SUM"]
    assert actual["estimate"].equals(expected["estimate"])


def test_a_copy_of_the_outcome_is_not_a_score(scores, tmp_path):
    with pytest.raises(CrcriskError, match=r"column 'status': it repeats the outcome.*--ignore"):
        run_combine(scores.assign(status=2 - scores["case"]), tmp_path)


def test_the_command_runs_without_scikit_learn(scores, tmp_path):
    scores.drop(columns="sex").to_csv(tmp_path / "scores.csv", index=False)
    arguments = ["combine", tmp_path / "scores.csv", "--outcome=case", "--adjust=age", "--alpha=1"]
    command = [sys.executable, "-X", "importtime", "-m", "crcrisk", *arguments, "--out", tmp_path]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "adjusted AUC (estimator B): 0." in process.stdout
    assert "sklearn" not in process.stderr
