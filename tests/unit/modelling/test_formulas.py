import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pydantic import ValidationError
from scipy.stats import chi2

from crcrisk.errors import CrcriskError
from crcrisk.studies.modelling.diagnostics import describe_model
from crcrisk.studies.modelling.model_file import parse_model, serialize_model
from crcrisk.studies.modelling.spec import ModelSpec
from tests.unit.modelling.support import fit_rows, predict_with_macro, simulate_rows


@pytest.fixture(scope="module")
def rows():
    rows = simulate_rows()
    level = np.exp(rows["size"] / 4)
    return rows.assign(level=level, count=level.astype(int) // 8, **{"a b": level}).eval(
        "grade = count % 3"
    )


@pytest.mark.parametrize("knot_count", [3, 4, 5])
def test_splines_equal_r(shared_data, knot_count):
    case = json.loads((shared_data / "stats/splines.json").read_text())["cases"][knot_count - 3]
    expected = case["expected"]
    rows = pd.read_csv(shared_data / "stats" / case["data"]).rename(columns={"chd": "outcome"})
    formula = f"rcs(ldl, {knot_count}) + age * famhist"
    fitted = fit_rows(rows, formula)
    tests = describe_model(fitted, detailed=True).tables["term_tests"]
    actual = {
        "knots": fitted.equation.terms[1].knots,
        "basis_first_3_rows": fitted.design.matrix[:3, 1:knot_count],
        "log_likelihood": fitted.max_log_likelihood,
        "nonlinearity_p": tests.query("test == 'nonlinear'").p_value.item(),
        "risk_first_5_rows": predict_with_macro(fitted.equation, rows[:5]),
        "heuristic_shrinkage": fit_rows(
            rows, formula, shrinkage="uniform"
        ).estimator.shrinkage_factor_,
    }
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=0, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("formula", "equivalent"),
    [
        ("size * site", None),
        ("size + size:site", None),
        ("size:site", None),
        ("(size + site + earlier)**2", None),
        ("log(level) + log(count + 1)", "np.log(level) + np.log(count + 1)"),
        ("sqrt(count) + I(level^-1)", "np.sqrt(count) + I(level**-1)"),
        ("poly(size, 3)", "size + I(size**2) + I(size**3)"),
        ("C(grade) + log(`a b`)", "C(grade) + np.log(level)"),
        (
            "rcs(size, [4, 8, 12]) * earlier",
            "cr(size, knots=[8], lower_bound=4, upper_bound=12, constraints='center') * earlier",
        ),
        ("1", None),
    ],
)
def test_risks_equal_statsmodels_in_python_json_and_sql(rows, formula, equivalent):
    expected = smf.logit(f"outcome ~ {equivalent or formula}", rows).fit(disp=0).predict(rows)
    model = parse_model(serialize_model(fit_rows(rows, formula).equation))
    np.testing.assert_allclose(model.predict(rows), expected, atol=1e-8)
    np.testing.assert_allclose(predict_with_macro(model, rows), expected, atol=1e-8)


def test_joint_tests_are_likelihood_ratio_tests(rows):
    fitted = fit_rows(rows, "poly(size, 2) * site")
    tests = (
        describe_model(fitted, detailed=True).tables["term_tests"].set_index(["variable", "test"])
    )
    full = smf.logit("outcome ~ (size + I(size**2)) * site", rows).fit(disp=0)
    for key, formula in {
        ("size", "overall"): "site",
        ("size", "nonlinear"): "size * site",
        ("site", "overall"): "size + I(size**2)",
        ("size:site", "interaction"): "size + I(size**2) + site",
    }.items():
        reduced = smf.logit(f"outcome ~ {formula}", rows).fit(disp=0)
        p_value = chi2.sf(2 * (full.llf - reduced.llf), full.df_model - reduced.df_model)
        assert tests.p_value[key] == pytest.approx(p_value, rel=1e-6)
    assert len(tests) == 4


def test_a_partial_effect_at_the_reference_level_is_the_main_effect(rows):
    tables = describe_model(fit_rows(rows, "size * earlier + noise"), detailed=True).tables
    effect, slope = tables["partial_effects"], tables["coefficients"].set_index("term").loc["size"]
    distance = effect.value - effect.reference
    np.testing.assert_allclose(effect.estimate, slope.estimate * distance, atol=1e-12)
    width = (slope.upper - slope.lower) * distance.abs()
    np.testing.assert_allclose(effect.upper - effect.lower, width, atol=1e-12)


def test_a_spline_with_tied_knots_is_linear(rows):
    rows = rows.assign(rare=(rows.index % 20 == 0) * rows.index)
    fitted = fit_rows(rows, "rcs(rare, 3) + rcs(size, 3)")
    assert fitted.parameter_count == 4
    assert [note.parameters for note in describe_model(fitted).notes] == [{"terms": "rcs(rare, 3)"}]


@pytest.mark.parametrize(
    "formula",
    ["print(size)", "{size.sum()}", "rcs(size, 2)", "size +", "size - 1", "y ~ size", "", "2:size"],
)
def test_an_unsupported_formula_is_rejected_with_its_key(formula):
    with pytest.raises(ValidationError, match=r"formula\n.*The formula"):
        ModelSpec(formula=formula)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("log(count)", r"'count', which has values of 0 or less.*log\(count \+ 1\)"),
        ("rcs(site, 3)", "'site' is a category"),
        ("siez", "'siez'.*Did you mean 'size'"),
    ],
)
def test_a_formula_that_does_not_suit_the_data_is_rejected(rows, formula, message):
    with pytest.raises(CrcriskError, match=message):
        fit_rows(rows, formula)
