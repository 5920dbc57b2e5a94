"""Small samples with known cells, and their disclosed result tables."""

import numpy as np
import pandas as pd

from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.report.data import read_frames
from crcrisk.studies.evaluation.decisions import evaluate_rule, evaluate_thresholds
from crcrisk.studies.evaluation.paired import compare_decisions
from crcrisk.studies.evaluation.predictions import Predictions
from crcrisk.studies.modelling.dataset import Dataset
from crcrisk.studies.modelling.diagnostics import describe_model
from crcrisk.studies.modelling.model_file import serialize_model
from crcrisk.studies.modelling.pipeline import fit_model
from crcrisk.studies.modelling.spec import ModelSpec
from crcrisk.studies.results import build_tables


def build_data(*record_groups, policy=None):
    records = [record for group in record_groups for record in group]
    return read_frames(build_tables("example", records), policy or DisclosurePolicy())


def redact_records(*record_groups, policy=None):
    """Return the disclosed result tables by short name."""
    tables = build_data(*record_groups, policy=policy).tables
    return {name.removeprefix("results."): rows for name, rows in tables.items()}


def get_column(rows, name):
    return [row[name] for row in rows]


def build_cohort(**cells):
    """Return one row per person, from the numbers of cases and controls at each value of `x`."""
    rows = [
        (value, outcome)
        for value, counts in cells.items()
        for outcome, count in zip((1, 0), counts, strict=True)
        for _ in range(count)
    ]
    return pd.DataFrame(rows, columns=["x", "outcome"])


def build_predictions(cells, control_weight=1.0, model="final", output_kind="risk"):
    """Return test predictions, from the numbers of cases and controls at each risk."""
    rows = build_cohort(**{str(risk): counts for risk, counts in cells.items()}).astype(float)
    outcome, values = rows["outcome"].to_numpy(), rows["x"].to_numpy()
    return Predictions(model, output_kind, "test", outcome, values, control_weight)


def fit_rows(rows, **settings):
    defaults = {"shrinkage": "none", "missing": "mean", "min_training_cases": 2}
    spec = ModelSpec.model_validate(defaults | settings)
    return fit_model(spec, Dataset(rows.assign(person_id=np.arange(len(rows)).astype(str))))


def describe_fit(fitted, model="final", detailed=False):
    """Yield the records of `fitted`: its model file and its diagnostic tables."""
    yield "models", {"model": model, "json": serialize_model(fitted.equation)}
    for table, frame in describe_model(fitted, detailed=detailed).tables.items():
        yield table, frame.assign(model=model)


def compare_paired_cells(sizes):
    """Yield the records that compare a model with a rule.

    `sizes` has the cases, then the non-cases, who are positive by both, by the model only, by the
    rule only and by neither.
    """
    outcome = np.repeat([1.0] * 4 + [0.0] * 4, sizes)
    model = Predictions(
        "final", "risk", "test", outcome, np.repeat([0.5, 0.5, 0.1, 0.1] * 2, sizes)
    )
    rule = Predictions("rule", "rule", "test", outcome, np.repeat([1.0, 0, 1, 0] * 2, sizes))
    yield from evaluate_rule(rule)
    yield from evaluate_thresholds(model, "fixed", [0.5])
    yield from compare_decisions(model, rule, "fixed", 0.5, model.values >= 0.5, seed=1)
