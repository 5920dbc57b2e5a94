"""Simulated exams, through the cohort's SQL and the study's spec, give the true effects."""

import numpy as np
import pandas as pd
import pytest

from crcrisk.simulate import population
from crcrisk.simulate import surveillance_truth as truth
from crcrisk.simulate.surveillance_patients import draw_patients
from crcrisk.stats.auc import compute_auc, estimate_auc
from crcrisk.stats.inference import Z_95
from crcrisk.studies.modelling.columns import cast_columns
from crcrisk.studies.modelling.dataset import Dataset
from crcrisk.studies.modelling.diagnostics import describe_coefficients
from crcrisk.studies.modelling.pipeline import fit_model
from tests.spec.studies.specs import load_spec

TRUE_PREDICTORS = tuple(dict.fromkeys(term.split("=")[0] for term in truth.EFFECTS))


def fit_paper_method(cohort, **settings):
    spec = load_spec("surveillance", {"model": settings})
    entry = spec.models["paper_method"]
    return fit_model(entry, Dataset(cast_columns(cohort, entry.columns, spec.cohort.levels)))


def compute_z_scores(fitted):
    terms = describe_coefficients(fitted).set_index("term").drop("intercept")
    return ((terms.estimate - terms.index.map(truth.EFFECTS)) / terms.se).to_numpy(dtype=float)


def test_the_sql_recovers_each_simulated_patient(surveillance_data):
    patients, cohort, _ = surveillance_data
    expected = patients.set_index("person_id").loc[cohort["person_id"]].reset_index()
    assert (cohort["outcome"] == expected["recurs"]).all()
    actual = cohort.assign(earlier_polyps=cohort["earlier_polyps"].map({True: "yes", False: "no"}))
    for name in TRUE_PREDICTORS:
        assert (actual[name].astype(object).fillna("unknown") == expected[name]).all(), name


def test_the_true_predictors_are_selected_from_33_000_patients(surveillance_data):
    assert len(surveillance_data[1]) >= 50_000
    fitted = fit_paper_method(surveillance_data[1].head(33_333))
    assert set(fitted.columns) == set(TRUE_PREDICTORS)
    assert np.abs(compute_z_scores(fitted)).max() < 3.3


def test_limits_cover_the_truth_about_95_times_in_100(surveillance_data):
    cohort, settings = (
        surveillance_data[1],
        {"predictors": TRUE_PREDICTORS, "unknown_level_above": 0},
    )
    fits = [fit_paper_method(cohort.iloc[start::50], **settings) for start in range(50)]
    z_scores = np.concatenate([compute_z_scores(fitted) for fitted in fits])
    assert len(z_scores) == 50 * len(truth.EFFECTS)
    assert 0.925 < np.mean(np.abs(z_scores) < Z_95) < 0.975

    outcome, risks = cohort["outcome"].to_numpy(), fits[0].predict(cohort)
    limits = [estimate_auc(outcome[start::100], risks[start::100]).limits for start in range(100)]
    overall = compute_auc(outcome, risks)
    assert 0.89 < np.mean([each.lower < overall < each.upper for each in limits]) < 1


def test_those_who_return_have_the_mix_of_the_papers_table_2():
    rng = np.random.default_rng(2)
    people = population.simulate_follow_up(
        rng, population.simulate_baseline(rng, 110_000, 0.05), np.zeros(110_000)
    ).people
    patients = draw_patients(rng, people, 5_000).query("returns")
    actual = pd.Series(
        {
            "men": (patients["sex"] == "male").mean(),
            "white": (patients["ethnicity"] == "white").mean(),
            "distal": (patients["location"] == "distal").mean(),
            "villous": (patients["histology"] == "villous").mean(),
            "earlier_polyps": (patients["earlier_polyps"] == "yes").mean(),
        }
    )
    assert actual.tolist() == pytest.approx([0.711, 0.889, 0.47, 0.21, 0.25], abs=0.025)
    means = patients[["age", "adenoma_count", "largest_size_mm"]].mean()
    assert means.tolist() == pytest.approx([62.1, 1.73, 8.14], rel=0.04)
