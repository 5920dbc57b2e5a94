from itertools import combinations

import numpy as np
import pytest
import statsmodels.formula.api as smf

from crcrisk.studies.modelling.diagnostics import describe_model
from crcrisk.studies.modelling.pipeline import fit_model
from tests.unit.modelling.support import fit_rows, simulate_rows

NAMES = ("size", "site", "earlier", "noise")
FORMULA = " + ".join(NAMES)
SCREEN = {"type": "univariable_lrt"}


@pytest.fixture(scope="module")
def rows():
    return simulate_rows()


def test_screening_tests_all_levels_of_a_category_together(rows):
    fitted = fit_rows(rows, "size + site", selectors=[SCREEN | {"bonferroni": True}])
    table = describe_model(fitted).tables["screening"].groupby("variable").first()
    for name in ("size", "site"):
        expected = smf.logit(f"outcome ~ {name}", rows).fit(disp=0).llr_pvalue
        assert table.variable_p_value[name] == pytest.approx(expected, rel=1e-6)
    assert table.df.to_dict() == {"size": 1, "site": 2}
    assert set(table.p_threshold) == {0.025}


@pytest.mark.parametrize("alpha", [0.001, 0.05, 0.5])
def test_screening_retains_exactly_the_terms_below_the_threshold(rows, alpha):
    rng = np.random.default_rng(1)
    noise = {f"skewed_{j}": rng.lognormal(size=len(rows)) for j in range(30)}
    noise |= {f"rare_{j}": rng.random(len(rows)) < 0.01 for j in range(30)}
    formula = " + ".join(["size", "site", *noise])
    fitted = fit_rows(rows.assign(**noise), formula, selectors=[SCREEN], screening_alpha=alpha)
    fitted = fitted.refit(rng.poisson(1, len(rows)).astype(float))
    tests = fitted.selectors[0].tests_
    assert list(fitted.terms) == [name for name, test in tests.items() if test.p_value < alpha]


def test_best_subsets_equals_an_exhaustive_search(rows):
    subsets = [subset for size in range(1, 5) for subset in combinations(NAMES, size)]
    aics = {s: smf.logit(f"outcome ~ {' + '.join(s)}", rows).fit(disp=0).aic for s in subsets}
    fitted = fit_rows(rows, FORMULA, selectors=[{"type": "best_subsets"}])
    assert fitted.terms == min(aics, key=aics.get)
    table = describe_model(fitted).tables["selection"].query("metric == 'aic'")
    assert table.estimate.tolist() == pytest.approx(sorted(aics.values()))


def test_forward_selection_is_reported_but_removes_nothing(rows):
    fitted = fit_rows(rows, FORMULA, selectors=[{"type": "forward_auc"}])
    assert fitted.terms == NAMES
    steps = describe_model(fitted).tables["selection"].query("split == 'cross_validation'")
    assert (steps.variable.iloc[0], steps.variable.iloc[-1]) == ("size", "noise")


def test_lasso_and_averaging_find_the_true_predictors(rows):
    fitted = fit_rows(rows, FORMULA, selectors=[{"type": "lasso_bma"}], lasso_resamples=20)
    assert fitted.terms == ("size", "site", "earlier")
    tables = describe_model(fitted).tables
    assert set(tables["selection"].method) == {"lasso_entry", "model_averaging", "inclusion"}
    assert tables["paths"].term.nunique() == 5


@pytest.mark.parametrize("selectors", [[], [SCREEN], [{"type": "best_subsets"}]])
def test_a_left_out_column_never_enters(rows, selectors):
    fitted = fit_rows(rows, selectors=selectors, leave_out=["size"])
    assert fitted.terms == ("site", "earlier")


def test_named_predictors_replace_the_formula_and_selection(rows):
    assert fit_rows(rows, selectors=[SCREEN], predictors=["noise"]).terms == ("noise",)


def test_no_significant_term_gives_the_intercept(rows):
    fitted = fit_rows(rows, "noise", selectors=[SCREEN | {"alpha": 1e-9}, {"type": "lasso_bma"}])
    assert fitted.predict(rows) == pytest.approx(rows.outcome.mean())
    assert [note.code for note in describe_model(fitted).notes] == ["none_passed_screening"]


def test_derived_specs_keep_transforms(rows):
    fitted = fit_rows(rows, "rcs(size, 3) * earlier + site")
    without = fit_model(fitted.spec.without_columns(["earlier"]), fitted.training)
    assert without.terms == ("rcs(size, 3)", "site")
    extended = fit_model(fitted.spec.with_terms([*without.terms, "noise"]), fitted.training)
    assert (extended.columns, extended.parameter_count) == (("size", "site", "noise"), 6)
