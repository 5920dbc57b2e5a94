"""Supply each model with the composite on which it was fitted, and with no other."""

from pathlib import Path

import numpy as np
import pandas as pd

from crcrisk.engine.execution.context import NodeContext
from crcrisk.errors import CrcriskError, suggest_name
from crcrisk.genetics.scoring.scores import NoUsableScoreError, score
from crcrisk.stats.inference import Floats
from crcrisk.studies.composite import tables as t
from crcrisk.studies.composite.library import iter_score_batches
from crcrisk.studies.composite.scoring_file import read_composite_header
from crcrisk.studies.modelling.model_file import read_model
from crcrisk.studies.results import build_note

_MAX_MISSING_FRACTION = 0.2


def compute_external_inputs(context: NodeContext, source: t.ScoreSource) -> None:
    """Write the values of every external model input that names a polygenic score."""
    people = pd.Index(context.read_table(t.SCORED_PEOPLE.name, ["person_id"])["person_id"])
    for path in context.node.files["multiscore_models"]:
        for model_input in read_model(path).inputs:
            if model_input.score:
                values = _read_score(context, source, people, model_input.score, path)
                labels = {"model": path.stem, "input": model_input.name, "person_id": people}
                context.write_table(
                    t.EXTERNAL_INPUTS.name, pd.DataFrame(labels | {"value": values})
                )
            elif model_input.name == t.COMPOSITE_COLUMN:
                raise CrcriskError(
                    f"{path} reads 'composite', and every project selects its own. Set that "
                    "input's `score` to the id of the composite."
                )


def offer_composite(context: NodeContext) -> None:
    """Copy the composite for the symptomatic study, after checking that it is valid there."""
    for path in context.node.files["symptomatic_models"]:
        if t.COMPOSITE_COLUMN in read_model(path).variables:
            raise CrcriskError(
                f"The external model '{path.stem}' reads 'composite', and every project selects "
                "its own. Add the model's composite to the table of people under another name, "
                "and rename that input."
            )
    composite = context.read_table(t.COMPOSITE.name)
    for table in t.SYMPTOMATIC_COHORTS:
        if t.COMPOSITE_COLUMN in context.get_column_types(table):
            raise CrcriskError(
                f"{table} has a column 'composite', which `offer_to_symptomatic` adds. Rename it."
            )
        ids = context.read_table(table, ["person_id"], ordered=False)["person_id"]
        # If the library was scored on a case-control sample, missingness predicts the outcome.
        missing_fraction = (~ids.isin(composite["person_id"])).mean()
        if len(composite) and missing_fraction > _MAX_MISSING_FRACTION:
            raise CrcriskError(
                f"Over {_MAX_MISSING_FRACTION:.0%} of the symptomatic cohort have no composite. "
                "Score the library on them, or remove `offer_to_symptomatic` under [multiscore]."
            )
    context.write_table(t.OFFERED.name, composite)


def _read_score(
    context: NodeContext, source: t.ScoreSource, people: pd.Index[str], name: str, model_file: Path
) -> Floats:
    """Return the score `name` for `people`, from the library or from a composite's scoring file."""
    for _, values in iter_score_batches(context, source.tables, [name], people):
        return values[:, 0]
    if not name.startswith(t.COMPOSITE_ID_PREFIX):
        valid_names = [name for table in source.tables for name in context.get_column_types(table)]
        raise CrcriskError(
            f"{model_file} needs the score '{name}', which is absent or cannot be computed."
            f"{suggest_name(name, valid_names)} Add it under `scores` or `ready_scores`."
        )
    path = t.locate_scoring_file(model_file)
    header = read_composite_header(path) if path.exists() else None
    if not (header and header.id == name and source.genotypes):
        raise CrcriskError(
            f"{model_file} needs the composite that it was fitted with. Put the {path.name} of "
            "the same run in its directory or, without genotypes, add that composite to "
            f"`ready_scores` as the column '{name}'."
        )
    try:
        result = score(source.genotypes, [path], source.settings, only={*people})
    except NoUsableScoreError as error:
        raise CrcriskError(f"{path} cannot be scored. {error.reports[0].reason}") from None
    if result.reports[0].overlap < 1:
        _, note = build_note(
            "listed_model",
            "incomplete_external_composite",
            "The genotypes lack some variants of the composite in `{model}`, which weakens it and "
            "may shift all its risks.",
            model=model_file.stem,
        )
        context.write_table(t.EXTERNAL_NOTES.name, [{"study": t.STUDY, **note}])
    total = pd.Series(result.sums[:, 0], result.person_ids).reindex(people).to_numpy()
    for component, weight in header.not_folded.items():
        total = total + weight * _read_score(context, source, people, component, model_file)
    return np.asarray(total + header.constant, dtype=float)
