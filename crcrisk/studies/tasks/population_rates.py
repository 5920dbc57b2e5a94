"""Recalibration of a proportional-hazards model to a population's incidence and mortality."""

from pathlib import Path

import numpy as np
import pandas as pd

from crcrisk.errors import CrcriskError
from crcrisk.stats.absolute_risk import HazardTable, calibrate_baseline
from crcrisk.stats.inference import Floats
from crcrisk.studies.modelling.baseline import BaselineHazards
from crcrisk.studies.modelling.model import OtherOutcome, RiskModel
from crcrisk.studies.modelling.predictor import to_floats
from crcrisk.studies.modelling.terms import Input, InputValues
from crcrisk.tables.input_table import SEX, InputTable
from crcrisk.tables.reader import read_table

type PopulationRates = dict[str | None, HazardTable]
"""By sex, or under None for everyone. Times are ages in years."""

_MAX_RATES = {"incidence": 0.05, "mortality": 1.0}
"""Per person-year. A larger value is taken to be in another unit."""
_OPEN_BAND_END = 100


def read_population_rates(path: Path) -> PopulationRates:
    """Read the columns `age_from`, `age_to`, `incidence`, `mortality` and, optionally, `sex`.

    Rates are per person-year. A band includes both ages, and an empty `age_to` is open-ended.
    """
    table = read_table(path, ["age_from", "age_to", *_MAX_RATES], optional=["sex"])
    starts = to_floats(table.read_numbers("age_from", required=True))
    ends = to_floats(table.read_numbers("age_to")) + 1
    ends = np.where(np.isnan(ends), np.maximum(starts + 1, _OPEN_BAND_END), ends)
    table.reject_rows(ends <= starts, "age_to", "is below age_from")
    incidence, mortality = (_read_rates(table, name) for name in _MAX_RATES)
    sexes = table.read_categories("sex", SEX)
    table.reject_rows(sexes.isna() & bool(sexes.notna().any()), "sex", "is missing")
    rates: PopulationRates = {}
    for sex in sorted(sexes.dropna().unique()) or [None]:
        rows = np.flatnonzero(sexes.isna() if sex is None else sexes == sex)
        rows = rows[np.argsort(starts[rows], kind="stable")]
        table.reject_rows(
            np.isin(np.arange(len(table)), rows[1:][starts[rows[1:]] != ends[rows[:-1]]]),
            "age_from",
            "must be 1 more than the previous band's age_to. Bands can't overlap or leave a gap",
        )
        edges = [*starts[rows], ends[rows[-1]]]
        rates[sex] = HazardTable.from_rates(edges, incidence[rows], mortality[rows])
    return rates


def recalibrate_to_rates(
    model: RiskModel,
    rows: pd.DataFrame,
    rates: PopulationRates,
    age: str,
    sex: str | None,
    horizon_years: float,
) -> RiskModel:
    """Return `model` with baseline hazards under which `rows` have the population's `rates`.

    The rates replace the terms of the column `age`, and of `sex` if they are given by sex. The
    other terms give relative risks, whose distribution in `rows` represents the population's.
    """
    if None in rates:
        sex = None
    elif sex is None:
        raise CrcriskError("The population rates are by sex, so `stratification.sex` must be set.")
    terms = tuple(t for t in model.terms if not {f.input for f in t.factors} <= {age, sex})
    used = {name for term in terms for name in (*term.when, *(f.input for f in term.factors))}
    inputs = {name: source for name, source in model.sources.items() if name in used}
    inputs.setdefault(age, Input(name=age, kind="number"))
    if sex:
        inputs.setdefault(sex, Input(name=sex, kind="category", levels=("female", "male")))
    values = InputValues(inputs.values(), rows)
    linear_predictor = values.sum_terms(0, terms)
    intercept = -float(np.nanmean(linear_predictor))
    baselines = []
    for level, population in rates.items():
        when = {sex: level} if sex and level else {}
        is_member = values.match_condition(when) & ~np.isnan(linear_predictor)
        if is_member.any():
            ratios = np.exp(intercept + linear_predictor[is_member])
            ages, *hazards = calibrate_baseline(population, ratios)
            increments = np.diff(hazards).T.tolist()
            baselines.append(BaselineHazards(when=when, edges=ages.tolist(), hazards=increments))
    if not baselines:
        raise CrcriskError("The population rates are for a sex that nobody in the cohort has.")
    return RiskModel(
        format_version=2,
        outcome=model.outcome,
        horizon=horizon_years,
        time_unit="years",
        link="hazards",
        intercept=intercept,
        inputs=tuple(inputs.values()),
        terms=terms,
        other_outcomes=(OtherOutcome(name="death"),),
        baseline_hazards=tuple(baselines),
        entry=age,
    )


def _read_rates(table: InputTable, name: str) -> Floats:
    rates = to_floats(table.read_numbers(name, required=True))
    table.reject_rows(
        (rates < 0) | (rates > _MAX_RATES[name]),
        name,
        f"is not a rate per person-year between 0 and {_MAX_RATES[name]:g}. Divide a rate per "
        "100,000 by 100,000",
    )
    return rates
