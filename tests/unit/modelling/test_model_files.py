import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crcrisk.errors import CrcriskError
from crcrisk.studies.modelling.model_file import parse_model, serialize_model
from tests.unit.modelling.support import predict_with_macro

SPECIAL_TEXT = "x\"); DROP TABLE people; --'\\"


def build_model(**fields):
    defaults = {"format_version": 1, "link": "logit", "intercept": -1, "inputs": [], "terms": []}
    return parse_model(json.dumps(defaults | fields), "model.json")


def test_a_typed_cox_equation_with_fractional_polynomials():
    marker = {"input": "marker", "at_least": 4, "scale": 100, "power": -0.5}
    model = build_model(
        link="cloglog",
        intercept=math.log(0.05),
        inputs=[{"name": "marker", "kind": "number"}],
        terms=[{**marker, "coefficient": -0.4}, {**marker, "log_power": 1, "coefficient": 0.1}],
    )
    rows = pd.DataFrame({"marker": [0, 4, 100, None]})
    floor = 1 - math.exp(-0.05 * math.exp(-0.4 * 5 + 0.1 * 5 * math.log(0.04)))
    expected = [floor, floor, 1 - math.exp(-0.05 * math.exp(-0.4)), np.nan]
    np.testing.assert_allclose(
        [model.predict(rows), predict_with_macro(model, rows)], [expected] * 2
    )


@settings(max_examples=40)
@given(st.data())
def test_memory_json_and_macro_give_the_same_risks(data):
    def draw_option(*options):
        return data.draw(st.sampled_from(options))

    levels = ["a", SPECIAL_TEXT]
    model = build_model(
        link=draw_option("logit", "cloglog", "none"),
        recalibration=draw_option(None, {"intercept": -0.3, "slope": 0.8}),
        inputs=[
            {"name": SPECIAL_TEXT, "kind": "number", "if_missing": draw_option(None, 1 / 3)},
            {"name": "select", "kind": "flag", "if_missing": draw_option(None, 0.25)},
            {
                "name": "group",
                "kind": "category",
                "levels": levels,
                "if_missing": draw_option(None, {}, {SPECIAL_TEXT: 0.4}),
                "other_levels_as_missing": draw_option(False, True),
            },
        ],
        terms=[
            {
                "input": SPECIAL_TEXT,
                "coefficient": -1e-5,
                "centre": draw_option(0, -0.5),
                "power": draw_option(1, 2, -1, 0.5, 0),
                "log_power": draw_option(0, 1),
                "at_least": draw_option(None, -1),
                "at_most": draw_option(None, 2),
            },
            {"input": "select", "coefficient": 0.7},
            {
                "input": "group",
                "level": SPECIAL_TEXT,
                "coefficient": -0.2,
                "times": [{"input": "select"}],
            },
            {"input": draw_option("group", "select"), "is_missing": True, "coefficient": 0.1},
        ],
    )
    rows = pd.MultiIndex.from_product(
        [[-2, 0, 0.5, 30, np.nan], [True, False, None], [*levels, "new", None]],
        names=model.variables,
    ).to_frame(index=False)
    rows["select"] = rows["select"].astype("boolean")
    assert parse_model(serialize_model(model)) == model
    np.testing.assert_allclose(
        predict_with_macro(model, rows), model.predict(rows), rtol=0, atol=1e-12
    )


def test_an_intercept_alone_is_a_model():
    assert predict_with_macro(build_model(intercept=0), pd.DataFrame({"x": [1]})).tolist() == [0.5]


SEX = {"name": "sex", "kind": "category", "levels": ["female", "male"]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format_version": 3, "novelty": 1}, "format version 3.*Upgrade crcrisk"),
        ({"intercpt": 1}, "intercpt"),
        ({"intercept": float("nan")}, "intercept.*finite"),
        ({"inputs": [SEX], "terms": [{"input": "sexx", "coefficient": 1}]}, "Did you mean 'sex'"),
        ({"inputs": [SEX], "terms": [{"input": "sex", "coefficient": 1}]}, "among female, male"),
        ({"inputs": [SEX | {"if_missing": 0.5}]}, "each level's share"),
        ({"inputs": [SEX]}, "no term reads 'sex'"),
    ],
)
def test_a_wrong_model_file_is_rejected(fields, message):
    with pytest.raises(CrcriskError, match=f"(?s)model.json.*{message}"):
        build_model(**fields)


@pytest.mark.parametrize("text", [b"id,risk\n1,0.2", b"\x80\x04pickle", b"[]"])
def test_other_files_are_not_models(text):
    with pytest.raises(CrcriskError, match=r"is not (a )?valid"):
        parse_model(text)
