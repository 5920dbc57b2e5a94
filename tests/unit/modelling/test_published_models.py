"""Published equations, written as model files from their coefficient tables."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest

from crcrisk.errors import CrcriskError
from crcrisk.studies.modelling.model_file import parse_model, serialize_model
from crcrisk.studies.modelling.predict import predict
from tests.unit.modelling.support import predict_with_macro

SEXES = ["female", "male"]


def read_table(shared_data, name):
    return pd.read_csv(shared_data / "models" / f"{name}.csv")


def parse_factor(text, sex):
    """Translate a term of the coefficient tables, in which A is age / 10 and B is BMI / 10."""
    if text == "intercept":
        return {"input": "sex", "level": sex}
    if match := re.fullmatch(r"([AB])(?:\^(-?\d))?( ln [AB])?", text):
        powers = {"power": int(match[2] or 1), "log_power": int(bool(match[3]))}
        return {"input": {"A": "age", "B": "bmi"}[match[1]], "scale": 10, **powers}
    name, _, level = text.partition("=")
    return {"input": name, "level": level} if level else {"input": name}


def build_terms(table):
    terms = []
    for row in table.reindex(columns=[*{*table, "centre", "times", "knot"}]).itertuples():
        common = {"when": {"sex": row.sex}}
        factor, others = parse_factor(row.term, row.sex), []
        if pd.notna(row.times):
            others = [{"input": row.times}]
        if pd.notna(row.knot):
            factor |= {"at_least": row.knot, "centre": row.knot, "power": 3}
        terms.append(factor | common | {"coefficient": row.coefficient, "times": others})
        if pd.notna(row.centre):
            constant = others[0] if others else parse_factor("intercept", row.sex)
            terms.append(constant | common | {"coefficient": -row.coefficient * row.centre})
    return terms


def build_model(examples, terms, other_outcomes=(), conditions=("sex",), **fields):
    """Return a model whose inputs are those that its terms and `conditions` read."""
    all_terms = [*terms, *(term for other in other_outcomes for term in other["terms"])]
    levels = {name: set(examples[name]) for name in conditions}
    for factor in (f for term in all_terms for f in (term, *term.get("times", []))):
        name = factor["input"]
        levels.setdefault(name, set())
        if "level" in factor:
            observed = {str(value).removesuffix(".0") for value in examples[name].dropna()}
            levels[name] |= {factor["level"], *observed}
    inputs = [
        {"name": name, "kind": "category" if values else "number", "levels": sorted(values)}
        for name, values in levels.items()
    ]
    fields |= {"inputs": inputs, "terms": terms, "other_outcomes": other_outcomes}
    model = parse_model(json.dumps({"format_version": 2, "intercept": 0} | fields))
    return parse_model(serialize_model(model))


def assert_risks_match(model, rows, expected, tolerance, horizon=None):
    np.testing.assert_allclose(model.predict(rows, horizon), expected, 0, tolerance)
    np.testing.assert_allclose(predict_with_macro(model, rows, horizon), expected, 0, tolerance)


def test_qcancer_2013_is_multinomial_by_sex(shared_data):
    examples = read_table(shared_data, "qcancer2013.examples")
    by_outcome = dict(list(read_table(shared_data, "qcancer2013.coefficients").groupby("outcome")))
    terms = build_terms(by_outcome.pop("colorectal"))
    others = [
        {"name": name, "when": {"sex": sex}, "terms": build_terms(table)}
        for name, both_sexes in by_outcome.items()
        for sex, table in both_sexes.groupby("sex")
    ]
    model = build_model(examples, terms, others, link="logit", horizon=2, time_unit="years")
    assert_risks_match(model, examples, examples.iloc[:, -1] / 100, 1e-8)


def test_qcancer_15_year_has_a_baseline_survival_table(shared_data, tmp_path):
    examples = read_table(shared_data, "qcancer15.examples")
    baselines = [
        {"when": {"sex": row.sex}, "horizon": row.years, "survival": row.survival}
        for row in read_table(shared_data, "qcancer15.baseline").itertuples()
    ]
    terms = build_terms(read_table(shared_data, "qcancer15.coefficients"))
    model = build_model(examples, terms, link="cloglog", horizon=10, baseline_survival=baselines)
    for years, rows in examples.groupby("years"):
        assert_risks_match(model, rows, rows.percent / 100, 1e-12, years)
    (tmp_path / "model.json").write_text(serialize_model(model))
    table_path = shared_data / "models/qcancer15.examples.csv"
    risks = predict(tmp_path / "model.json", table_path, horizon=6).rows.risk
    np.testing.assert_allclose(risks, model.predict(examples, 6))


def test_crc_pro_has_cubic_splines(shared_data):
    examples = read_table(shared_data, "crcpro.examples")
    baselines = [
        {"when": {"sex": sex}, "horizon": 10, "survival": survival}
        for sex, survival in zip(SEXES, (0.9901043, 0.9846654), strict=True)
    ]
    terms = build_terms(read_table(shared_data, "crcpro.coefficients"))
    model = build_model(examples, terms, link="cloglog", horizon=10, baseline_survival=baselines)
    assert_risks_match(model, examples, examples.percent / 100, 1e-9)


def test_ccrat_sums_three_sites_on_population_rates(shared_data):
    examples = read_table(shared_data, "ccrat.examples")
    factors = read_table(shared_data, "ccrat.baseline_factors")
    rates = pd.read_csv(shared_data / "rates/us_seer18_2010_2015.csv")
    terms = {}
    for site, table in read_table(shared_data, "ccrat.coefficients").groupby("site"):
        terms[site] = []
        for term in build_terms(table):
            if term["input"] == "any_relative":
                term |= {"input": "relatives", "interval": [1, None]}
            elif term["input"] == "obese_with_oestrogen":
                with_oestrogen = {"input": "no_oestrogen", "interval": [None, 1]}
                term |= {"input": "bmi_class", "times": [with_oestrogen]}
            elif "level" in term:
                level = int(term.pop("level"))
                term["interval"] = [level, level + 1]
            terms[site].append(term)
    for row in factors.itertuples():
        is_covered = (rates.sex == row.sex) & rates.age_from.between(row.age_from, row.age_to)
        rates.loc[is_covered, row.site] *= row.factor
    tables = [
        {
            "when": {"sex": sex, "race": race},
            "edges": [*group.age_from, 90],
            "hazards": (5 * group[[*terms, "competing_mortality"]]).to_numpy().tolist(),
        }
        for (sex, race), group in rates.groupby(["sex", "race"])
    ]
    first, *rest = terms
    others = [{"name": site, "terms": terms[site], "competing": False} for site in rest]
    model = build_model(
        examples,
        [*terms[first], {"input": "age", "coefficient": 0}],
        [*others, {"name": "death", "terms": []}],
        ("sex", "race"),
        link="hazards",
        horizon=10,
        entry="age",
        baseline_hazards=tables,
    )
    for years, rows in examples.groupby(examples.until_age - examples.age):
        assert_risks_match(model, rows, rows.risk, 1e-12, years)


def test_a_points_score_looks_up_its_risk():
    rows = pd.DataFrame(
        {
            "age": [49, 50, 66, 66, None],
            "sex": [*SEXES, *SEXES, "male"],
            "bmi": [20, None, 30, 35, 20],
        }
    )
    terms = [
        {"input": "age", "interval": [50, 60], "coefficient": 1},
        {"input": "age", "interval": [60, None], "coefficient": 3},
        {"input": "sex", "level": "male", "coefficient": 2},
        {"input": "bmi", "interval": [30, None], "when": {"sex": "female"}, "coefficient": 1},
    ]
    bands = [
        {"at_least": 0, "risk": 0.01},
        {"at_least": 3, "risk": 0.05},
        {"at_least": 5, "risk": 0.1},
    ]
    model = build_model(rows, terms, link="points", risk_table=bands)
    assert_risks_match(model, rows, [0.01, 0.05, 0.05, 0.1, np.nan], 1e-12)


def test_a_model_predicts_only_at_its_stated_horizon():
    rows = pd.DataFrame({"x": [0]})
    model = build_model(rows, [], conditions=(), link="logit", horizon=1, time_unit="years")
    assert math.isclose(model.convert_horizon("days"), 365.25)
    with pytest.raises(CrcriskError, match=r"no risk at horizon 2\. It has: 1 years"):
        model.predict(rows, 2)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"link": "points"}, "needs `risk_table`"),
        ({"link": "logit", "baseline_survival": [{"horizon": 1, "survival": 0.9}]}, "cloglog"),
        ({"link": "cloglog", "baseline_survival": [{"horizon": 1, "survival": 0.9}]}, "`horizon`"),
        (
            {
                "link": "cloglog",
                "horizon": 1,
                "baseline_survival": [{"horizon": 1, "survival": 1}] * 2,
            },
            "overlapping",
        ),
        (
            {
                "link": "hazards",
                "horizon": 1,
                "baseline_hazards": [{"horizon": 1, "hazards": [[1, 1]]}],
            },
            "needs 1 values",
        ),
    ],
)
def test_an_inconsistent_baseline_is_rejected(fields, message):
    with pytest.raises(CrcriskError, match=message):
        build_model(pd.DataFrame(), [], conditions=(), **fields)
