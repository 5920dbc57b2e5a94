"""The rules for odds ratios, the statistics of cross-tables, and model files."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from scipy.stats.contingency import odds_ratio

from crcrisk.disclosure.rows import REDACTED as R
from crcrisk.disclosure.rows import find_row, group_rows
from crcrisk.studies.evaluation.decisions import evaluate_rule
from crcrisk.studies.evaluation.description import describe_cohort
from crcrisk.studies.evaluation.performance import compute_auc, evaluate_auc
from crcrisk.studies.modelling.model_file import parse_model
from tests.unit.disclosure.samples import (
    build_cohort,
    build_predictions,
    describe_fit,
    fit_rows,
    get_column,
    redact_records,
)

SCREENING = [{"type": "univariable_lrt", "alpha": 0.99}]


def redact_fit(cohort, **settings):
    return redact_records(describe_fit(fit_rows(cohort, **{"candidates": ["x"]} | settings)))


def test_cross_tables_with_the_same_rounded_cells_have_the_same_odds_ratios():
    """Before and after one case withdraws, and with other cells moved within their rounding."""
    tables = [
        redact_fit(build_cohort(no=no, yes=yes), selectors=SCREENING)
        for no, yes in (((36, 3901), (20, 699)), ((36, 3901), (19, 699)), ((34, 3899), (22, 702)))
    ]
    for name in ("screening", "coefficients"):
        assert tables[0][name] == tables[1][name] == tables[2][name]
    (row,), cells = tables[0]["screening"], [[20, 700], [35, 3900]]
    expected = odds_ratio(cells, kind="sample")
    limits = [row[f"odds_ratio{suffix}"] for suffix in ("", "_lower", "_upper")]
    assert limits == pytest.approx([expected.statistic, *expected.confidence_interval()], rel=0.003)
    test = chi2_contingency(cells, correction=False, lambda_="log-likelihood")
    assert row["variable_p_value"] == pytest.approx(test.pvalue, rel=0.005)
    auc = compute_auc(build_predictions({0: (35, 3900), 1: (20, 700)}))
    assert [row["auc"], row["auc_lower"], row["auc_upper"]] == pytest.approx(auc, abs=0.0006)


@pytest.mark.parametrize("cases", [13, 17])
def test_adjusted_standard_error_is_that_of_the_rounded_cells(cases):
    cohort = build_cohort(no=(200, 9000), yes=(cases, 700))
    cohort["age"] = np.random.default_rng(0).normal(60, 8, len(cohort))
    fitted = fit_rows(cohort, candidates=["x", "age"])
    row = find_row(redact_records(describe_fit(fitted))["coefficients"], variable="x")
    assert row["se"] == pytest.approx(np.sqrt(1 / 15 + 1 / 700 + 1 / 200 + 1 / 9000), rel=0.005)
    assert row["estimate"] == pytest.approx(fitted.equation.terms[0].coefficient, rel=0.005)


def test_model_file_of_discrete_predictors_is_withheld():
    tables = redact_fit(build_cohort(no=(50, 500), yes=(20, 40)))
    assert get_column(tables["coefficients"], "odds_ratio") == [None, 5]
    assert (tables["coefficients"][0]["estimate"], tables["models"][0]["json"]) == (R, R)


@pytest.mark.parametrize(("cases", "is_disclosed"), [(7, False), (8, True)])
def test_small_cell_redacts_its_term_the_intercept_and_the_model_file(cases, is_disclosed):
    cohort = build_cohort(no=(50, 500), yes=(cases, 40))
    cohort["age"] = np.random.default_rng(0).normal(60, 8, len(cohort))
    tables = redact_fit(cohort, candidates=["x", "age"])
    intercept, term, age = tables["coefficients"]
    assert "level_events" not in term
    cells = (term["odds_ratio"], intercept["estimate"], tables["models"][0]["json"])
    assert [cell != R for cell in cells] == [is_disclosed] * 3
    assert age["estimate"] != R


def test_odds_ratio_of_a_nearly_constant_number_is_redacted():
    cohort = build_cohort(**{"0": (60, 500), "1": (3, 100), "2": (0, 20)}).astype(int)
    fitted = fit_rows(cohort, candidates=["x"])
    tables = redact_records(describe_cohort(cohort, ["x"]), describe_fit(fitted, detailed=True))
    assert get_column(tables["coefficients"], "estimate") == [R, R]
    assert set(get_column(tables["term_tests"], "p_value")) == {R}
    assert set(get_column(tables["partial_effects"], "estimate")) <= {R}


def test_odds_ratio_is_redacted_if_few_cases_have_no_level():
    cohort = build_cohort(no=(32, 2000), yes=(22, 2000), unknown=(1, 21))
    cohort["x"] = cohort["x"].map({"no": False, "yes": True}).astype("boolean")
    assert set(get_column(redact_fit(cohort)["coefficients"], "estimate")) == {R}


@pytest.mark.parametrize(("cases", "expected"), [(3, R), (11, 0.775), (9, 0.775)])
def test_auc_of_a_rule_is_that_of_its_rounded_cells(cases, expected):
    rule = build_predictions({0: (cases, 300), 1: (40, 100)}, model="rule", output_kind="rule")
    (row,) = redact_records(evaluate_auc(rule), evaluate_rule(rule))["metrics"]
    assert row["estimate"] == expected  # (40 / 50 + 300 / 400) / 2


@pytest.fixture
def cohort():
    rng = np.random.default_rng(1)
    columns = {"age": rng.integers(40, 80, 401), "flag": rng.random(401) < 0.4}
    columns |= {"score": rng.normal(12, 0.6, 401), "year": rng.integers(1940, 1970, 401)}
    return pd.DataFrame(columns | {"outcome": (rng.random(401) < 0.3).astype(int)})


def export_model(fitted):
    return redact_records(describe_fit(fitted))["models"][0]["json"]


def test_model_file_predicts_as_before_without_denominators_or_extremes(cohort):
    fitted = fit_rows(cohort, candidates=["age", "flag"])
    text = export_model(fitted)
    age, flag = json.loads(text)["inputs"]
    assert age == {"name": "age", "kind": "number", "if_missing": round(cohort["age"].mean(), 1)}
    assert flag["if_missing"] == round(5 * round(cohort["flag"].sum() / 5) / 400, 3)
    assert parse_model(text).predict(cohort).tolist() == fitted.predict(cohort).tolist()


def test_model_file_has_no_exact_mean_or_sd(cohort):
    fitted = fit_rows(cohort, candidates=["score", "year"], per_sd=["score"])
    model = parse_model(export_model(fitted))
    score, year = model.terms
    assert (score.centre, year.centre) == (
        round(cohort.score.mean(), 2),
        round(cohort.year.mean(), 1),
    )
    assert score.scale == round(fitted.equation.terms[0].scale, 3)
    assert model.predict(cohort) == pytest.approx(fitted.predict(cohort), rel=1e-12)


def test_model_file_has_no_participants_value_as_a_knot(cohort):
    fitted = fit_rows(cohort, formula="rcs(score, 3) + poly(age, 2) + score:flag")
    model = parse_model(export_model(fitted))
    exact, rounded = (
        {k for term in each.terms for k in term.knots} for each in (fitted.equation, model)
    )
    assert exact <= set(cohort["score"].round(10))
    assert rounded == {round(knot, 2) for knot in exact}
    assert model.predict(cohort) == pytest.approx(fitted.predict(cohort), rel=0.005)


@pytest.mark.parametrize(("missing_count", "expected"), [(3, R), (38, 0.1)])
def test_missing_fraction_is_computed_from_rounded_counts(cohort, missing_count, expected):
    cohort.loc[: missing_count - 1, "score"] = np.nan
    records = describe_fit(fit_rows(cohort, candidates=["score"]), detailed=True)
    (row,) = redact_records(records)["missing_values"]
    assert row["missing_fraction"] == expected
    assert "missing_events" not in row


def test_worked_example_of_the_docs():
    cohort = build_cohort(never=(50, 500), past=(22, 300), current=(3, 100))
    rank = cohort.groupby("outcome").cumcount()
    cohort["bleeding"] = rank < np.where(cohort["outcome"], 19, 101)
    fitted = fit_rows(cohort, candidates=["x", "bleeding"], selectors=SCREENING)
    tables = redact_records(describe_cohort(cohort, ["x", "bleeding"]), describe_fit(fitted))
    counts = {
        level: [
            find_row(rows, subgroup=name)["count"] for name in ("outcome=1", "outcome=0", "all")
        ]
        for level, rows in group_rows(tables["characteristics"], "level").items()
    }
    assert counts == {
        "never": [R, R, 550],
        "past": [20, 300, 320],
        "current": [R, R, 105],
        "true": [20, 100, 120],
        "false": [55, 800, 855],
    }
    *smoking, bleeding = tables["screening"]
    assert get_column(smoking, "odds_ratio") == [R, R]
    assert [bleeding[f"odds_ratio{suffix}"] for suffix in ("", "_lower", "_upper")] == [
        2.91,
        1.67,
        5.05,
    ]


def test_sparse_missing_indicator_is_removed_alone_and_then_gives_no_risk(cohort):
    is_missing = cohort.groupby("outcome").cumcount() < np.where(cohort["outcome"], 4, 40)
    cohort.loc[is_missing, "score"] = np.nan
    fitted = fit_rows(cohort, candidates=["score", "age"], missing="indicator")
    tables = redact_records(describe_fit(fitted, detailed=True))
    assert [r["term"] for r in tables["coefficients"] if r["estimate"] == R] == ["score=unknown"]
    assert R not in get_column(tables["term_tests"], "p_value")
    risks = parse_model(tables["models"][0]["json"]).predict(cohort)
    assert np.isnan(risks).tolist() == is_missing.tolist()
    assert risks[~is_missing] == pytest.approx(fitted.predict(cohort)[~is_missing], rel=1e-12)
