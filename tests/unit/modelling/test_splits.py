import numpy as np
import pandas as pd
import pytest

from crcrisk.studies.modelling.splits import assign_folds, assign_splits

FRACTIONS = {"test": 0.2, "train": 0.8}


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "person_id": np.arange(4000).astype(str),
            "outcome": (rng.random(4000) < 0.05).astype(int),
            "sex": rng.choice(["female", "male"], 4000),
        }
    )


def split_rows(rows, seed=1):
    return assign_splits(rows, FRACTIONS, ["outcome", "sex"], seed)


def test_each_stratum_gives_its_fraction_to_the_nearest_person(people):
    for _, stratum in split_rows(people).groupby([people.outcome, people.sex]):
        assert abs((stratum == "test").sum() - 0.2 * len(stratum)) <= 0.5


def test_the_seed_matters_and_the_order_of_rows_does_not(people):
    assert split_rows(people.sample(frac=1, random_state=0)).sort_index().equals(split_rows(people))
    assert (split_rows(people, seed=2) != split_rows(people)).mean() > 0.25


def test_a_refresh_moves_only_a_few(people):
    assert (split_rows(people[:3900]) != split_rows(people)[:3900]).sum() < 20


def test_families_stay_together_in_splits_and_folds(people):
    people["family_id"] = np.random.default_rng(1).integers(1500, size=4000).astype(str)
    people = people.assign(split=split_rows(people), fold=assign_folds(people, 5, seed=1))
    assert (people.groupby("family_id")[["split", "fold"]].nunique() == 1).all(axis=None)
    assert people[people.split == "test"].outcome.sum() == pytest.approx(40, abs=6)


def test_folds_are_balanced_within_the_training_rows(people):
    training = people[split_rows(people) == "train"]
    counts = pd.crosstab(assign_folds(training, 5, seed=1), training.outcome.to_numpy())
    assert len(counts) == 5
    assert (counts.max() - counts.min() <= 1).all()
