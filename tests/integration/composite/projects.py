"""Projects of labels and precomputed scores, whose tables are built on demand."""

import numpy as np
import pandas as pd

from crcrisk.engine.sql.parse_cache import parse_query
from crcrisk.project.init import init
from crcrisk.project.project import Project

QUICK = {"alphas": [0.5], "folds": 4, "resamples": 100, "optimism_resamples": 0}


def create_query_function(root):
    builder = Project(root).builder
    builder.store.prepare_directories()

    def query(select):
        tables = parse_query(select, "a test").inputs
        builder.build_and_check(tables)
        builder.attach_tables(tables)
        return builder.connection.sql(f"from ({select}) order by all").df()

    return query


def create_project(root, files, settings, **other_sections):
    """`files` are frames by name, and are written as CSV files of the project."""
    root.mkdir(exist_ok=True)
    for name, frame in files.items():
        frame.to_csv(root / f"{name}.csv", index=False)
    multiscore = settings | {"model": QUICK | settings.get("model", {})}
    return create_query_function(
        init(root, settings={"multiscore": multiscore, **other_sections}).root
    )


def simulate_labels_and_scores(person_count, signal, seed=1):
    """Labels and scores. The first two of ten traits matter, and so do age and the platform."""
    random = np.random.default_rng(seed)
    known_loci, other_loci, *traits = random.normal(size=(12, person_count))
    age, male, newer = (
        random.integers(45, 85, person_count),
        *(random.random((2, person_count)) < 0.5),
    )
    log_odds = 0.4 * known_loci + 0.3 * other_loci + signal * (traits[0] - traits[1])
    case = random.logistic(size=person_count) < log_odds + (age - 65) / 15 + 0.3 * male + newer - 2
    cancer = case & (random.random(person_count) < 0.4)
    ids = [f"p{number:05}" for number in range(person_count)]
    labels = {
        "person_id": ids,
        "cancer": cancer.astype(int),
        "advanced_adenoma": (case & ~cancer).astype(int),
        "age": age,
        "sex": np.where(male, "M", "F"),
        "platform": np.where(newer, "new", "old"),
    }
    scores = {
        f"s{j}": 50 + 7 * (traits[j // 3] + random.normal(0, 0.5, person_count)) for j in range(30)
    }
    # These predict the outcome through the confounders alone, which must earn them nothing.
    scores |= {
        "ageing": age + random.normal(0, 3, person_count),
        "batch": newer + random.normal(0, 0.3, person_count),
    }
    scores |= {
        "kl": known_loci,
        "gw": known_loci + other_loci + random.normal(0, 0.5, person_count),
    }
    return {"labels": pd.DataFrame(labels), "scores": pd.DataFrame({"person_id": ids, **scores})}


PRECOMPUTED_SETTINGS = {
    "labels": "labels.csv",
    "ready_scores": "scores.csv",
    "known_loci_score": "kl",
    "genome_wide_score": "gw",
}
