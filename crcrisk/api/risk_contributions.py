"""Decompose one person's predicted log odds by predictor."""

import math
from dataclasses import dataclass
from typing import Any

from crcrisk.display import format_table
from crcrisk.engine.sql.database import Connection, fetch_rows
from crcrisk.engine.sql.quoting import quote_table_name


@dataclass(frozen=True)
class Contribution:
    variable: str
    value: object
    """The person's value; None if it is missing."""
    log_odds: float
    """This predictor's part of the log odds (or log hazard), minus the cohort's mean."""


@dataclass(frozen=True)
class RiskContributions:
    risk: float | None
    """None if the model only ranks people, as a case-control model without a prevalence does."""
    average_risk: float | None
    """The risk at the cohort's mean log odds."""
    contributions: list[Contribution]
    in_training: bool
    """Whether the model was fitted on this person."""
    horizon: str | None
    """For a time-to-event model, the time to which the risks refer, such as `1826 days`."""

    def format_text(self) -> str:
        if self.risk is None:
            odds_ratio = math.exp(sum(item.log_odds for item in self.contributions))
            text = (
                f"  {odds_ratio:.2f} times the odds at the cohort's average.\n"
                "  A case-control sample gives no absolute risk without a `prevalence`."
            )
        else:
            within = f" within {self.horizon}" if self.horizon else ""
            text = (
                f"  Risk {self.risk:.2%}{within}; {self.average_risk:.2%} at the cohort's average."
            )
        text += f"\n  The person is {'' if self.in_training else 'not '}in the training data.\n\n"
        if not self.contributions:
            return text + "  The model has no predictors."
        total = sum(abs(item.log_odds) for item in self.contributions) or 1
        rows = [
            (
                item.variable,
                _format_value(item.value),
                f"{item.log_odds:+.3f}",
                f"{math.exp(item.log_odds):.2f}",
                f"{abs(item.log_odds) / total:.0%}",
            )
            for item in self.contributions
        ]
        scale = "hazard" if self.horizon else "odds"
        headers = ["Term", "Value", f"Log {scale}", f"Times the {scale}", "Share"]
        return text + format_table(headers, rows)


def compute_contributions(
    connection: Connection, study: dict[str, Any], person_id: str
) -> RiskContributions | None:
    """Apply the final model of `study` to a cohort member. Return None if it has no equation."""
    is_final = "study = ? and model = 'final'"
    select = f"select json from results.models where {is_final} and json is not null"
    if not (models := fetch_rows(connection, select, study["study"])):
        return None
    import numpy as np

    from crcrisk.studies.modelling.model_file import parse_model

    model = parse_model(models[0]["json"])
    select = f"from {quote_table_name(study['cohort_table'])}" + "".join(
        f" left join {quote_table_name(table)} using (person_id)"
        for table in study["joined_tables"]
    )
    cohort = connection.sql(select).to_arrow_table().to_pandas()
    row_index = int(np.flatnonzero(cohort["person_id"].astype(str) == person_id)[0])
    contributions = [
        Contribution(
            name,
            cohort[name].dropna().get(row_index),
            float(values[row_index] - np.nanmean(values)),
        )
        for name, values in model.compute_contributions(cohort).items()
    ]
    contributions.sort(key=lambda item: -abs(item.log_odds))
    log_odds = model.compute_log_odds(cohort)
    risk, average_risk = (
        float(1 / (1 + np.exp(-value))) if model.output_kind == "risk" else None
        for value in (log_odds[row_index], np.nanmean(log_odds))
    )
    horizon = f"{model.horizon:g} {study['time_unit']}" if study["time_column"] else None
    select = f"from results.predictions where {is_final} and person_id = ? and split = 'train'"
    in_training = bool(fetch_rows(connection, select, study["study"], person_id))
    return RiskContributions(risk, average_risk, contributions, in_training, horizon)


def _format_value(value: object) -> str:
    if value is None:
        return "missing"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
