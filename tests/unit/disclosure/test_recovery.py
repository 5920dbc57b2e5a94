"""No small count follows from the disclosed tables taken together.

Each count is a sum over strata. A reader can derive a redacted count exactly if it is a
linear combination of the counts that they know, which is a question of rank.
"""

from itertools import combinations, pairwise, product

import numpy as np
import pandas as pd
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from crcrisk.disclosure.estimates import VALUE_COLUMNS
from crcrisk.disclosure.flows import redact_attrition, redact_load_report, redact_partitions
from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.disclosure.rows import REDACTED, filter_rows, is_number, parse_subgroup
from crcrisk.studies.evaluation.decisions import evaluate_decision_curves, evaluate_thresholds
from crcrisk.studies.evaluation.description import describe_cohort
from crcrisk.studies.evaluation.groups import evaluate_subgroups
from crcrisk.studies.evaluation.performance import evaluate_performance
from crcrisk.studies.evaluation.predictions import Predictions
from crcrisk.studies.modelling.columns import cast_columns
from tests.unit.disclosure.samples import (
    compare_paired_cells,
    describe_fit,
    fit_rows,
    redact_records,
)

UNROUNDED = DisclosurePolicy(round_to=1)
RISKS = [0.05, 0.1, 0.2, 0.3, 0.5, 0.7]
LEVELS = {
    "split": ["train", "test"],
    "outcome": [0, 1],
    "sex": ["female", "male"],
    "age": ["young", "middle", "old"],
    "smoking": ["never", "previous", "current"],
    "risk": RISKS,
}
STRATA = pd.DataFrame(product(*LEVELS.values()), columns=list(LEVELS))
CASE = (STRATA["outcome"] == 1).to_numpy()
SUBGROUPS = [
    ", ".join(filter(None, (sex and f"sex={sex}", age and f"age={age}"))) or "all"
    for sex, age in product([None, *LEVELS["sex"]], [None, *LEVELS["age"]])
]


def select_strata(split="all", subgroup="all", **others):
    conditions = parse_subgroup(subgroup) | others | ({} if split == "all" else {"split": split})
    mask = np.ones(len(STRATA), dtype=bool)
    for name, value in conditions.items():
        mask &= STRATA[name].to_numpy() == (int(value) if name == "outcome" else value)
    return mask


def split_by_outcome(mask):
    return [mask, mask & CASE, mask & ~CASE]


def find_recoverable(known, targets, people):
    """The targets that are small, and follow from the known sums. A known 0 empties its strata."""
    known = np.array(known, dtype=float).reshape(-1, len(people))
    unknown = ~known[known @ people == 0].any(axis=0)
    small = np.array([t for t in targets if 0 < t @ people < 8], dtype=float)
    if not (len(small) and len(known)):
        return []
    basis, small = np.unique(known[:, unknown], axis=0).T, small[:, unknown].T
    residuals = small - basis @ np.linalg.lstsq(basis, small)[0]
    return (people[unknown] @ small)[np.abs(residuals).max(axis=0) < 1e-6].tolist()


@st.composite
def draw_populations(draw):
    """Draw the size of each stratum, with many cells near the minimum count."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    weights = np.ones(len(STRATA))
    for name, levels in LEVELS.items():
        drawn = rng.dirichlet(np.full(len(levels), 2.0))
        weights *= STRATA[name].map(dict(zip(levels, drawn, strict=True))).to_numpy()
    return rng.multinomial(draw(st.sampled_from([60, 150, 300, 600, 1500])), weights)


def redact_population(people, policy):
    rows = STRATA.loc[STRATA.index.repeat(people)].reset_index(drop=True)
    rows = cast_columns(rows, ["sex", "smoking"], LEVELS)
    records = list(describe_cohort(rows, ["smoking"]))
    for split in ("all", "train", "test"):
        part = rows if split == "all" else rows[rows["split"] == split]
        if part["outcome"].nunique() < 2:
            continue
        model = Predictions("final", "risk", split, *part[["outcome", "risk"]].to_numpy(float).T)
        masks = {
            label: select_strata(subgroup=label).repeat(people)[part.index] for label in SUBGROUPS
        }
        records += evaluate_subgroups(
            model, {label: mask for label, mask in masks.items() if mask.any()}
        )
        if split == "train" and part["outcome"].value_counts().min() > 1:
            records += describe_fit(fit_rows(part, candidates=["smoking"]), "smoking")
        if split == "test":
            records += [r for r in evaluate_performance(model) if r[0] != "metrics"]
            records += evaluate_thresholds(model, "fixed", RISKS[1:])
            records += evaluate_decision_curves(model)
    return redact_records(records, policy=policy)


def list_cells():
    for split, sex, age in product(
        ["all", "train", "test"], [None, *LEVELS["sex"]], [None, *LEVELS["age"]]
    ):
        conditions = {name: value for name, value in (("sex", sex), ("age", age)) if value}
        yield from split_by_outcome(select_strata(split, **conditions))
    for split, level in product(["all", "train", "test"], LEVELS["smoking"]):
        yield from split_by_outcome(select_strata(split, smoking=level))
    for low, high in combinations([*RISKS, 1], 2):
        yield from split_by_outcome(
            select_strata("test") & STRATA["risk"].between(low, high, "left").to_numpy()
        )


def list_disclosed_counts(tables, people):
    """Each disclosed count, as the strata that it sums and its value."""
    for row in tables["characteristics"]:
        column = select_strata(row["split"], row["subgroup"])
        yield column, row["n"]
        yield column & select_strata(smoking=row["level"]), row["count"]
    for row in tables["metrics"]:
        yield select_strata(row["split"], row["subgroup"]), row["n"]
        yield select_strata(row["split"], row["subgroup"], outcome=1), row["events"]
    for row in (
        tables["thresholds"] + tables["roc"] + filter_rows(tables["decision_curves"], model="final")
    ):
        positive = (STRATA["risk"] >= row["threshold"]).to_numpy()
        cells = {"tp": positive & CASE, "fp": positive & ~CASE, "cases": CASE}
        cells |= {"fn": ~positive & CASE, "tn": ~positive & ~CASE, "controls": ~CASE}
        yield from ((select_strata("test") & cell, row.get(name)) for name, cell in cells.items())
    cumulative = {
        risk: people @ (select_strata("test") & (STRATA["risk"] <= risk).to_numpy())
        for risk in RISKS
    }
    ends = np.cumsum([0, *(row["n"] for row in tables["calibration"])])
    for (before, after), row in zip(pairwise(ends), tables["calibration"], strict=True):
        group = (
            select_strata("test")
            & STRATA["risk"].map(cumulative).between(before, after, "right").to_numpy()
        )
        yield group, row["n"]
        yield group & CASE, row["events"]


def list_odds_ratio_cells(tables):
    for row in tables["coefficients"]:
        if is_number(row["estimate"]) and row["variable"]:
            for level in (row["term"].partition("=")[2], row["unit"].removeprefix("against ")):
                yield from split_by_outcome(select_strata("train", smoking=level))


CELLS = list(list_cells())


@settings(max_examples=20, phases=[Phase.generate])
@given(draw_populations())
def test_even_unrounded_counts_determine_no_small_one(people):
    tables = redact_population(people, UNROUNDED)
    disclosed = [
        (strata, value)
        for strata, value in list_disclosed_counts(tables, people)
        if is_number(value)
    ]
    assert [strata @ people for strata, _ in disclosed] == [value for _, value in disclosed]
    known = [*(strata for strata, _ in disclosed), *list_odds_ratio_cells(tables)]
    assert find_recoverable(known, CELLS, people) == []


@settings(max_examples=20, phases=[Phase.generate])
@given(draw_populations())
def test_the_exact_counts_behind_statistics_determine_no_small_one(people):
    """Assume that calibration determines the events, and an odds ratio its four cells."""
    tables, known = redact_population(people, DisclosurePolicy()), []
    for row in tables["metrics"]:
        if row["metric"] != "auc" and is_number(row["estimate"]):
            known += split_by_outcome(select_strata(row["split"], row["subgroup"]))
    known += list_odds_ratio_cells(tables)
    assert find_recoverable(known, CELLS, people) == []
    counts = [value for _, value in list_disclosed_counts(tables, people) if is_number(value)]
    assert all(count % 5 == 0 and count != 5 for count in counts)


@settings(max_examples=20, phases=[Phase.generate])
@given(st.lists(st.integers(1, 30), min_size=8, max_size=8))
def test_a_comparison_with_a_rule_determines_no_small_cell_of_the_paired_table(sizes):
    tables, known = redact_records(compare_paired_cells(sizes), policy=UNROUNDED), []
    cells = np.eye(8).reshape(2, 4, 8)
    for row in tables["thresholds"]:
        positive, negative = ([0, 2], [1, 3]) if row["basis"] == "rule" else ([0, 1], [2, 3])
        for side, name in enumerate(("tp", "fp")):
            if is_number(row[name]):
                known += [cells[side, positive].sum(axis=0), cells[side, negative].sum(axis=0)]
    sides = {"sensitivity_difference": [0], "nri_events": [0]}
    sides |= {"specificity_difference": [1], "nri_non_events": [1]}
    for row in tables["comparisons"]:
        if is_number(row["estimate"]):
            known += list(cells[sides.get(row["metric"], [0, 1]), 1:3].reshape(-1, 8))
    assert find_recoverable(known, np.eye(8), np.array(sizes)) == []


@settings(max_examples=20, phases=[Phase.generate])
@given(
    st.lists(st.integers(3, 20), min_size=8, max_size=8),
    st.lists(st.integers(-1, 1), min_size=8, max_size=8),
)
def test_people_with_the_same_rounded_counts_have_the_same_comparison(multiples, shifts):
    sizes = 5 * np.array(multiples)
    one, other = (
        redact_records(compare_paired_cells(each))["comparisons"]
        for each in (sizes, sizes + shifts)
    )
    assert [row[name] for row in one for name in VALUE_COLUMNS] == [
        row[name] for row in other for name in VALUE_COLUMNS
    ]
    assert all(is_number(row["estimate"]) for row in one)


def test_rank_test_finds_a_count_that_is_merely_blanked():
    people = np.array([3, 20, 30])
    assert find_recoverable([[1, 1, 1], [0, 1, 0], [0, 0, 1]], np.eye(3), people) == [3]


SIZES = st.one_of(st.integers(0, 9), st.integers(0, 40))


@given(st.lists(SIZES, min_size=2, max_size=9))
def test_attrition_steps_cannot_be_subtracted(sizes):
    """The last size is the cohort's."""
    people, strata = np.array(sizes), np.eye(len(sizes))
    steps = [
        {"step": step, "reason": str(step), "excluded": size, "remaining": sum(sizes[step + 1 :])}
        for step, size in enumerate(sizes[:-1])
    ]
    known = []
    for row in redact_attrition(steps, UNROUNDED):
        sums = {
            "started": strata.sum(axis=0),
            "excluded": strata[row["step"]],
            "remaining": strata[row["step"] + 1 :].sum(axis=0),
        }
        known += [sums[name] for name in sums if row[name] != REDACTED]
    runs = [strata[start:end].sum(axis=0) for start, end in combinations(range(len(sizes) + 1), 2)]
    assert find_recoverable(known, runs, people) == []


@given(st.tuples(SIZES, SIZES, SIZES, SIZES))
def test_a_files_rows_cannot_be_subtracted(sizes):
    parts = dict(
        zip(("rows_kept", "withdrawn", "unknown_person", "unusable"), np.eye(4), strict=True)
    )
    sums = parts | {"rows_read": np.ones(4), "rows_set_aside": np.array([0, 1, 1, 1])}
    exact = {name: int(strata @ sizes) for name, strata in sums.items()}
    (row,) = redact_load_report([exact | {"kind": "death", "kept_undated": 0}], UNROUNDED)
    known = [strata for name, strata in sums.items() if row[name] != REDACTED]
    assert find_recoverable(known, list(sums.values()), np.array(sizes)) == []


@given(st.lists(st.tuples(SIZES, SIZES).filter(any), min_size=2, max_size=5))
def test_a_guidelines_groups_cannot_be_subtracted_from_the_cohort(groups):
    people = np.ravel(groups)
    cases, controls = np.eye(len(people))[::2], np.eye(len(people))[1::2]
    rows = [
        {"guideline": "g", "group": str(index), "n": a + b, "events": a}
        for index, (a, b) in enumerate(groups)
    ]
    known = []
    if not DisclosurePolicy().is_small(people[::2].sum(), people[1::2].sum()):
        known += [cases.sum(axis=0), controls.sum(axis=0)]
    for index, row in enumerate(
        redact_partitions(rows, UNROUNDED, key="guideline", numerator="events")
    ):
        known += [cases[index], controls[index]] * (row["events"] != REDACTED)
    assert find_recoverable(known, [*cases, *controls], people) == []
