"""R's results on public data, as test cases."""

import json

import numpy as np
import pandas as pd

from crcrisk.stats.logistic import add_intercept


def load_cases(shared_data, method, required_field=None):
    """Yield each case of `method` that has `required_field`, with its data."""
    directory = shared_data / "stats"
    cases = [
        case
        for case in json.loads((directory / f"{method}.json").read_text())["cases"]
        if required_field is None or required_field in case["expected"]
    ]
    assert cases
    for case in cases:
        data = (
            pd.read_csv(directory / case["data"]) if case["data"] else pd.DataFrame(case["input"])
        )
        for name, levels in case.get("factor_levels", {}).items():
            data[name] = pd.Categorical(data[name], levels)
        yield case, data


def encode_dummies(data, term):
    return pd.get_dummies(data[[term]], prefix_sep="", drop_first=True, dtype=float)


def build_formula_design(data, formula):
    """Return the outcome, the design, R's column names and each column's term."""
    outcome, terms = formula.split(" ~ ")
    terms = terms.split(" + ")
    data = data[[outcome, *terms]].dropna()
    blocks = [encode_dummies(data, term) for term in terms]
    names = ["(Intercept)", *(name for block in blocks for name in block)]
    owners = ["", *(term for term, block in zip(terms, blocks, strict=True) for _ in block)]
    return data[outcome].to_numpy(), add_intercept(*blocks), names, np.array(owners)


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(
        np.array(actual, dtype=float), np.array(expected, dtype=float), rtol=0, atol=tolerance
    )
