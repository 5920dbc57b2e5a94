"""Reports of a user's study on simulated cohorts, ordinary and unusual."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.report.data import read_frames
from crcrisk.report.page import build_report
from crcrisk.studies.analysis import run_analysis
from crcrisk.studies.definition import merge_tables
from crcrisk.studies.spec import parse_spec
from tests.integration.report.pages import MARKUP

SPEC = {
    "title": "Melanoma after a first mole",
    "outcome": {"label": "melanoma"},
    "model": {"risk_thresholds": [0.1, 0.2], "folds": 3, "optimism_resamples": 0},
    "models": {"final": {"formula": "rcs(age, 3) + sex + size"}},
    "subgroups": {"sex": "sex"},
}
SCREENED = {
    "candidates": ["age", "sex", "alcohol"],
    "selectors": [{"type": "univariable_lrt", "alpha": 0.5}],
    "validation": "holdout",
}


def simulate_cohort(n, intercept=-2.0):
    rng = np.random.default_rng(0)
    age, size, is_male = rng.integers(40, 80, n), rng.normal(size=n), rng.random(n) < 0.5
    log_odds = intercept + 0.05 * (age - 60) + 0.9 * size + 0.5 * is_male
    times = rng.exponential([4000 / np.exp(log_odds), np.full(n, 2e4), np.full(n, 1e4)])
    levels = ["never", "monthly", "daily"]
    return pd.DataFrame(
        {
            "person_id": [f"p{index:06}" for index in range(n)],
            "age": age,
            "sex": np.where(is_male, "male", "female"),
            "size": np.where(rng.random(n) < 0.05, np.nan, size),
            "alcohol": pd.Categorical(rng.choice(levels, n), levels, ordered=True),
            "centre": rng.choice(list("abcd"), n),
            "referral": age >= 55,
            "outcome": (rng.random(n) < expit(log_odds)).astype(int),
            "days": np.ceil(times.min(axis=0)),
            "event": np.array([1, 2, 0])[times.argmin(axis=0)],
        }
    )


def run_example(cohort, **overrides):
    spec = parse_spec(merge_tables(SPEC, overrides), "study.toml")
    return run_analysis(spec, cohort, name="skin")


def run_markup_example():
    cohort = simulate_cohort(2000)
    cohort[MARKUP] = np.where(cohort["sex"] == "male", "</svg><b>`$x$\x01", "a=b, c 男")
    return run_example(cohort, title=MARKUP, models={"final": {"predictors": ["age", MARKUP]}})


EXAMPLES = {
    "ordinary": lambda: run_example(
        simulate_cohort(6000),
        models={"final": {"group": "centre", "optimism_resamples": 10}, "paper_method": SCREENED},
        comparators={"referral": {"column": "referral"}},
    ),
    "time_to_event": lambda: run_example(
        simulate_cohort(6000), outcome={"time": "days", "event": "event", "horizons": [1826, 3652]}
    ),
    "few_cases": lambda: run_example(simulate_cohort(200)),
    "too_few_cases": lambda: run_example(simulate_cohort(30)),
    "too_few_test_cases": lambda: run_example(
        simulate_cohort(150), model={"validation": "holdout"}
    ),
    "empty": lambda: run_example(simulate_cohort(10)[:0]),
    "no_predictor": lambda: run_example(
        simulate_cohort(1500), model={"selectors": [{"type": "univariable_lrt", "alpha": 1e-300}]}
    ),
    "case_control": lambda: run_example(simulate_cohort(1500), model={"sampling": "case_control"}),
    "classifier": lambda: run_example(
        simulate_cohort(1500), model={"estimator": {"class": "sklearn.naive_bayes.GaussianNB"}}
    ),
    "markup": run_markup_example,
}


@cache
def get_tables(name):
    return EXAMPLES[name]()


def build_example_report(tables, policy=None):
    return build_report(read_frames(tables, policy or DisclosurePolicy()))
