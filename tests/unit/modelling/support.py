"""Simulated rows and shortcuts that the modelling tests share."""

import duckdb
import numpy as np
import pandas as pd
from scipy.special import expit

from crcrisk.studies.modelling.dataset import Dataset
from crcrisk.studies.modelling.model_sql import create_macro
from crcrisk.studies.modelling.pipeline import fit_model
from crcrisk.studies.modelling.spec import ModelSpec


def simulate_rows(row_count=3000, seed=0):
    """Return rows with a binary `outcome`, and a `time` to an `event` that death competes with."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "person_id": np.arange(row_count).astype(str),
            "size": rng.normal(8.123, 3, row_count),
            "site": rng.choice(["left", "right", "both"], row_count, p=[0.5, 0.3, 0.2]),
            "earlier": rng.random(row_count) < 0.3,
            "noise": rng.normal(size=row_count),
        }
    )
    log_odds = -3 + 0.15 * rows["size"] + 0.7 * (rows.site == "both") + 0.8 * rows.earlier
    outcome = (rng.random(row_count) < expit(log_odds)).astype(int)
    scales = [np.full(row_count, 20), 5 * np.exp(-log_odds), 30 * np.exp(-0.1 * rows["size"])]
    times = rng.exponential(scales)
    return rows.assign(outcome=outcome, time=times.min(axis=0), event=times.argmin(axis=0))


def fit_rows(rows, formula="size + site + earlier", time_to_event=None, **keys):
    """Fit by plain maximum likelihood unless `keys` say otherwise."""
    if "person_id" not in rows:
        rows = rows.assign(person_id=rows.index.astype(str))
    spec = ModelSpec(formula=formula, **{"shrinkage": "none"} | keys)
    return fit_model(spec, Dataset(rows, time_to_event=time_to_event), seed=1)


def predict_with_macro(model, rows, horizon=None):
    with duckdb.connect() as connection:
        connection.register("people", rows.assign(row_index=np.arange(len(rows))))
        connection.execute(create_macro(model, "risk"))
        arguments = ['"' + name.replace('"', '""') + '"' for name in model.variables]
        arguments += [] if horizon is None else [f"horizon := {horizon}"]
        query = f"SELECT risk({', '.join(arguments)}) FROM people ORDER BY row_index"
        return np.array(connection.sql(query).fetchall(), dtype=float)[:, 0]
