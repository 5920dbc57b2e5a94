"""Checks that every estimator passes, then checks of each against an outside answer."""

import json
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pydantic import ValidationError
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from crcrisk.errors import CrcriskError
from crcrisk.studies.modelling.dataset import TimeToEvent
from crcrisk.studies.modelling.diagnostics import describe_model
from crcrisk.studies.modelling.pipeline import Skipped, fit_model
from crcrisk.studies.modelling.sampling import Sampling
from crcrisk.studies.modelling.spec import EstimatorName
from crcrisk.studies.modelling.storage import deserialize_predictor, serialize_predictor
from tests.unit.modelling.support import fit_rows, predict_with_macro, simulate_rows

FOREST = {
    "class": "sklearn.ensemble.RandomForestClassifier",
    "parameters": {"n_estimators": 10, "min_samples_leaf": 50},
}
NEIGHBOURS = {"class": "sklearn.neighbors.KNeighborsClassifier", "grid": {"n_neighbors": [1, 80]}}
BAGGING = {
    "class": "sklearn.ensemble.BaggingClassifier",
    "parameters": {"estimator": {"class": "sklearn.naive_bayes.GaussianNB"}},
}
ESTIMATORS = [*get_args(EstimatorName.__value__), FOREST, NEIGHBOURS, BAGGING]


def simulate_incomplete_rows(seed):
    rows = simulate_rows(1500, seed)
    return rows.assign(size=rows["size"].mask(rows.index % 10 == 0))


def fit_estimator(rows, estimator, formula="size + site + earlier"):
    outcome = TimeToEvent("time", "event", (5,)) if estimator in ("cox", "fine_gray") else None
    return fit_rows(rows, formula, outcome, estimator=estimator, shrinkage="uniform")


@pytest.fixture(scope="module")
def rows():
    return simulate_incomplete_rows(0)


@pytest.fixture(
    scope="module", params=ESTIMATORS, ids=lambda e: e if isinstance(e, str) else e["class"]
)
def fitted(request, rows):
    return fit_estimator(rows, request.param)


def test_risks_discriminate_and_are_calibrated_in_new_rows(fitted):
    test = simulate_incomplete_rows(1)
    risks = fitted.predict(test)
    assert fitted.output_kind == "risk"
    assert ((risks >= 0) & (risks <= 1)).all()
    assert roc_auc_score(test.outcome, risks) > 0.6
    if not fitted.training.time_to_event:
        assert risks.mean() == pytest.approx(fitted.training.outcome.mean(), abs=0.02)


def test_a_stored_predictor_gives_the_same_risks(fitted, rows):
    restored = deserialize_predictor(serialize_predictor(fitted.predictor))
    np.testing.assert_array_equal(restored.predict(rows), fitted.predict(rows))
    if fitted.equation:
        np.testing.assert_allclose(predict_with_macro(restored, rows), fitted.predict(rows))


def test_a_prediction_depends_only_on_the_rows_predictors(fitted, rows):
    subset = rows[["size", "site", "earlier"]][::-7]
    np.testing.assert_allclose(fitted.predict(subset), fitted.predict(rows)[::-7], atol=1e-12)
    assert fitted.predict(rows[:0]).shape == (0,)


def test_a_cloned_pipeline_reproduces_the_fit(fitted, rows):
    pipeline = clone(fitted.pipeline).fit(fitted.training)
    np.testing.assert_allclose(pipeline.predict(fitted.training), fitted.predict(rows), atol=1e-12)
    pipeline.fit(fitted.training.select_rows(rows.index < 700))
    assert np.abs(pipeline.predict(fitted.training) - fitted.predict(rows)).max() > 1e-3


def test_a_refit_ignores_the_outcomes_of_rows_with_no_weight(fitted, rows):
    weights = (rows.index % 3).to_numpy(dtype=float)
    refitted = fitted.refit(weights)
    assert np.isfinite(refitted.training_log_odds).all()
    assert np.abs(refitted.predict(rows) - fitted.predict(rows)).max() > 1e-3
    if fitted.spec.estimator in ("logistic", "firth", "cox", "fine_gray"):
        changed = rows.assign(**{n: rows[n].mask(weights == 0, 1) for n in ("outcome", "event")})
        other = fit_model(fitted.spec, replace(fitted.training, rows=changed, weights=weights))
        np.testing.assert_allclose(other.predict(rows), refitted.predict(rows), atol=1e-7)


def test_diagnostics_count_their_rows(fitted):
    tables = describe_model(fitted, detailed=True).tables
    assert ("coefficients" in tables) == bool(fitted.equation)
    assert tables["missing_values"].missing_fraction.tolist() == [0.1, 0, 0]
    assert all((table.n == 1500).all() for table in tables.values())


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_too_few_cases_or_no_predictors_never_raise(rows, estimator):
    for subset in (rows[:0], rows[:12]):
        assert fit_estimator(subset, estimator).code == "too_few_cases"
    result = fit_estimator(rows, estimator, "1")
    assert isinstance(result, Skipped) or np.ptp(result.predict(rows)) == 0


def test_uniform_shrinkage_scales_slopes_and_preserves_the_mean_risk():
    rows = simulate_rows(400)
    plain = smf.logit("outcome ~ size + noise", rows).fit(disp=0)
    fitted = fit_rows(rows, "size + noise", shrinkage="uniform")
    table = describe_model(fitted).tables["coefficients"][1:]
    np.testing.assert_allclose(table.estimate, plain.params[1:] * (1 - 2 / plain.llr))
    np.testing.assert_allclose(table[["lower", "upper"]], plain.conf_int()[1:], rtol=1e-6)
    assert fitted.predict(rows).mean() == pytest.approx(rows.outcome.mean())


@pytest.mark.parametrize("estimator", ["ridge", "lasso", "elastic_net"])
def test_a_penalised_fit_equals_scikit_learn_at_the_selected_penalty(estimator):
    rows = simulate_rows(400)
    fitted = fit_rows(rows, "size + earlier + noise", estimator=estimator)
    best = describe_model(fitted).tables["paths"].query("metric == 'deviance' and chosen").iloc[0]
    columns = rows[["size", "earlier", "noise"]].astype(float)
    columns = (columns - columns.mean()) / columns.std(ddof=0)
    expected = LogisticRegression(
        alpha=400 * best.penalty, l1_ratio=best.alpha, solver="saga", tol=1e-10, max_iter=5000
    ).fit(columns, rows.outcome)
    np.testing.assert_allclose(fitted.predict(rows), expected.predict_proba(columns)[:, 1], 1e-6)


@pytest.mark.parametrize("estimator", ["firth", "logistic"])
def test_separated_data_gives_the_coefficients_of_logistf(shared_data, estimator):
    case = json.loads((shared_data / "stats/firth.json").read_text())["cases"][0]
    rows = pd.read_csv(shared_data / "stats" / case["data"]).rename(columns={"HG": "outcome"})
    table = describe_model(fit_rows(rows, "NV + PI + EH", estimator=estimator)).tables
    expected = list(case["expected"]["coef"].values())
    np.testing.assert_allclose(table["coefficients"].estimate, expected, atol=1e-6)


@pytest.mark.parametrize("estimator", ["logistic", "lasso", "gradient_boosting", FOREST])
def test_case_control_rows_give_risks_only_with_a_prevalence(rows, estimator):
    fitted = fit_estimator(rows, estimator)
    unknown, known = (
        fit_model(fitted.spec, replace(fitted.training, sampling=Sampling("case_control", value)))
        for value in (None, 0.01)
    )
    assert unknown.output_kind == "score"
    assert known.predict(rows)[rows.outcome == 0].mean() == pytest.approx(0.01, rel=0.15)


def test_tuning_uses_held_out_folds(rows):
    # In its own training rows, one neighbour would be perfect.
    assert fit_estimator(rows, NEIGHBOURS).estimator.best_parameters_ == {"n_neighbors": 80}


def test_a_classifier_without_probabilities_gives_a_score(rows):
    fitted = fit_estimator(rows, {"class": "sklearn.svm.LinearSVC"})
    assert fitted.output_kind == "score"
    assert roc_auc_score(rows.outcome, fitted.predict(rows)) > 0.6


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        ({"class": "collections.Counter"}, "should match pattern"),
        ({"class": "sklearn.linear_model.LinearRegression"}, "not a classifier"),
        ({"class": "sklearn.forest.Forest"}, "'sklearn.forest', which does not exist"),
        (FOREST | {"parameters": {"trees": 3}}, "`parameters`.*'trees'"),
        (FOREST | {"parameters": {"n_estimators": -1}}, "'n_estimators'.*range"),
        (FOREST | {"grid": {"max_dept": [1]}}, "Did you mean 'max_depth'"),
        ("forest", "'logistic', 'firth', 'ridge'"),
    ],
)
def test_a_wrong_estimator_is_rejected(rows, estimator, message):
    with pytest.raises((CrcriskError, ValidationError), match=message):
        fit_estimator(rows, estimator)


def test_a_large_bootstrap_refit_equals_a_fit_from_scratch():
    rows = simulate_rows(60_000).eval("copy = size")
    fitted = fit_rows(rows, "size + copy + site + earlier + noise", shrinkage="uniform")
    resampled = np.random.default_rng(0).poisson(1, len(rows)).astype(float)
    separated = np.where(rows.earlier & (rows.outcome == 1), 0.0, 1)
    for weights in (resampled, separated):
        expected = fit_model(fitted.spec, replace(fitted.training, weights=weights))
        actual = fitted.refit(weights).training_log_odds
        np.testing.assert_allclose(actual, expected.training_log_odds, atol=1e-6)


def test_joint_tests_of_a_large_fit_equal_fits_from_scratch():
    rows = simulate_rows(60_000).eval("copy = size")
    fitted = fit_rows(rows, "size + site + earlier + noise + copy")
    tests = describe_model(fitted, detailed=True).tables["term_tests"].set_index("variable")
    for name in ("size", "site", "noise"):
        spec = fitted.spec.without_columns([name, "copy"])
        gain = fitted.max_log_likelihood - fit_model(spec, fitted.training).max_log_likelihood
        assert tests.statistic[name] == pytest.approx(2 * gain, abs=1e-6)
