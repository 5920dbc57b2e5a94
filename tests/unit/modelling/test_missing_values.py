import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

from crcrisk.studies.modelling.dataset import TimeToEvent
from crcrisk.studies.modelling.diagnostics import describe_coefficients, describe_model
from tests.unit.modelling.support import fit_rows, predict_with_macro, simulate_rows

FORMULA = "age + bleeding + log(fit)"


def simulate_selective_testing(row_count, seed):
    """A strong test, correlated with the other predictors, that about 90% of people lack."""
    rng = np.random.default_rng(seed)
    age, bleeding = rng.normal(size=row_count), rng.random(row_count) < 0.3
    log_fit = 0.3 * age + 0.6 * bleeding + rng.normal(size=row_count)
    outcome = rng.random(row_count) < expit(-4.5 + 0.5 * age + 0.7 * bleeding + 1.5 * log_fit)
    is_tested = rng.random(row_count) < expit(-2.8 + 0.4 * age + bleeding)
    fit = np.where(is_tested, np.exp(log_fit), np.nan)
    return pd.DataFrame({"age": age, "bleeding": bleeding, "fit": fit, "outcome": outcome * 1})


@pytest.mark.parametrize("missing", ["indicator", "multiple_imputation"])
def test_risks_are_calibrated_in_people_with_and_without_a_value(missing):
    training, test = simulate_selective_testing(40_000, 0), simulate_selective_testing(200_000, 1)
    fitted = fit_rows(training, FORMULA, shrinkage="uniform", missing=missing, imputations=5)
    for _, group in test.groupby(test.fit.isna()):
        risks = fitted.predict(group)
        slope = sm.Logit(group.outcome, sm.add_constant(logit(risks))).fit(disp=0).params.iloc[1]
        assert group.outcome.sum() / risks.sum() == pytest.approx(1, abs=0.08)
        assert slope == pytest.approx(1, abs=0.1)
    assert fitted.terms == ("age", "bleeding", "log(fit)")
    tests = describe_model(fitted, detailed=True).tables["term_tests"]
    assert (tests.p_value < 1e-3).all()
    expected = fitted.predict(test[:100])
    np.testing.assert_allclose(predict_with_macro(fitted.equation, test[:100]), expected)


def test_multiple_imputation_recovers_the_true_slopes_with_wider_limits():
    rows = simulate_selective_testing(20_000, 2)
    pooled, filled = (
        describe_coefficients(fit_rows(rows, FORMULA, missing=method)).set_index("term")
        for method in ("multiple_imputation", "mean")
    )
    for term, true_slope in {"age": 0.5, "bleeding": 0.7, "log(fit)": 1.5}.items():
        assert pooled.lower[term] < true_slope < pooled.upper[term]
    assert filled.lower["age"] > 0.5
    assert pooled.se["age"] > 1.2 * filled.se["age"]


@pytest.mark.parametrize("missing", ["indicator", "multiple_imputation"])
@pytest.mark.parametrize("estimator", ["logistic", "lasso", "cox", "fine_gray"])
def test_numbers_flags_and_categories_may_all_be_missing(estimator, missing):
    complete, rng = simulate_rows(), np.random.default_rng(0)
    columns = complete[["size", "site", "earlier"]].astype({"earlier": "boolean"})
    rows = complete.assign(**columns.mask(rng.random(columns.shape) < 0.2))
    outcome = TimeToEvent("time", "event", (5,)) if estimator in ("cox", "fine_gray") else None
    keys = {"estimator": estimator, "shrinkage": "uniform", "time_to_event": outcome}
    fitted = fit_rows(rows, missing=missing, imputations=3, **keys)
    expected = fit_rows(complete, **keys).predict(complete)
    assert np.abs(fitted.predict(complete) - expected).mean() < 0.015
    assert fitted.predict(rows).mean() == pytest.approx(expected.mean(), rel=0.02)


def test_informative_missingness_is_never_read_as_average_risk():
    rows = simulate_rows()
    rows["size"] = rows["size"].mask(
        (rows.outcome == 1) & (rows.index % 4 == 0) | (rows.index < 90)
    )
    is_missing = rows["size"].isna()
    for estimator in ("logistic", "ridge"):
        risks = fit_rows(rows, estimator=estimator, shrinkage="uniform").predict(rows)
        assert risks[is_missing].mean() == pytest.approx(rows.outcome[is_missing].mean())
