"""The composite's rows of `results.notes` and `results.paths`, and the ids of its scores."""

import pandas as pd

from crcrisk.engine.execution.context import NodeContext
from crcrisk.stats.inference import compute_wald_limits
from crcrisk.studies.composite import tables as t
from crcrisk.studies.composite.library import compute_composite_id
from crcrisk.studies.composite.selection import has_only_gp_outcomes
from crcrisk.studies.composite.settings import SelectionSettings
from crcrisk.studies.results import Record, Records, build_note, build_tables

_MAX_ROUNDING_ERROR = 1e-3
"""In SDs of the composite."""
_NOTES = {
    "unknown_development_cohort": (
        "leakage",
        "For some scores it is unknown whether they were developed on the validation cohort, "
        "which would flatter the composite. `multiscore.library` shows which; give `metadata` "
        "and `validation_cohorts` to find out.",
    ),
    "unknown_trait": (
        "library",
        "Some scores have no trait id, so a colorectal-cancer score could be among them. "
        "`multiscore.library` shows which; give `metadata` for them.",
    ),
    "comparator_leakage": (
        "leakage",
        "The colorectal-cancer score {score} was developed on the validation cohort. Its AUC is "
        "optimistic, and the composite's gain over it may be too small.",
    ),
    "no_comparator_score": (
        "no_score",
        "No colorectal-cancer score is named (`known_loci_score`, `genome_wide_score`), so the "
        "composite is compared with the confounders alone.",
    ),
    "only_gp_outcomes": (
        "no_model",
        "GP records are the only source of outcomes. They miss many cancers and end years before "
        "the linked records, so silence would be read as health. Add hospital or cancer registry "
        "records.",
    ),
    "no_composite": (
        "no_model",
        "No composite was selected. That needs a score that the library keeps, and a selection "
        "group with two cases and two controls for each fold.",
    ),
    "adjusted_auc_estimator": (
        "adjusted_auc",
        "Adjusted AUCs are by estimator {estimator}, for {confounders}. Each resample refits the "
        "adjustment.",
    ),
    "absent_confounders": ("adjusted_auc", "Nobody has {confounders} to adjust for."),
    "unconverged_fits": (
        "selection",
        "Some elastic-net fits did not converge, and were passed over.",
    ),
    "empty_composite": ("selection", "The elastic net kept no score, so the composite is empty."),
    "fixed_composite": (
        "internal_validation",
        "The bootstrap for optimism, and leaving out a centre, refit only the logistic model. The "
        "composite is held: it was selected on other people, though perhaps from the same centres.",
    ),
    "incomplete_scoring_file": (
        "scoring_file",
        "The composite's scoring file {extent}. `multiscore.weights` says which and why.",
    ),
    "inexact_scoring_file": (
        "scoring_file",
        "Scoring the composite's file does not give the composite exactly, as when the genotypes "
        "hold a variant twice. See `multiscore.scoring_file`.",
    ),
    "no_relatives": ("relatives", "No relatives are known, so some may be in different groups."),
    "only_cancers": (
        "only_cancers",
        "No record or label shows an advanced adenoma without a cancer, so the outcome is "
        "colorectal cancer, and controls may have advanced adenomas.",
    ),
}


def describe_composite(context: NodeContext, settings: SelectionSettings) -> None:
    """Write the notes, the tuning curves and the score id of each model input."""
    cohort, tuning = context.read_table(t.COHORT), context.read_table(t.TUNING.name)
    weights = context.read_table(t.WEIGHTS.name).set_index("score")
    roles = context.read_table(t.CANDIDATES.name, ["score", "compared_as"])
    records = [
        *_describe_library(context.read_table(t.LIBRARY).merge(roles, on="score")),
        *_describe_tuning(cohort["outcome"][cohort["study_group"] == "selection"], tuning, weights),
        *_describe_scoring_file(
            weights, context.read_table(t.SCORING_FILE.name, ["largest_error"])
        ),
    ]
    if has_only_gp_outcomes(context, cohort):
        records.append(_build_note("only_gp_outcomes"))
    else:
        records += _describe_selection(cohort, tuning, weights, settings)
    if context.read_table(t.FAMILIES.name).empty:
        records.append(_build_note("no_relatives"))
    if cohort["outcome"].any() and cohort["cancer_outcome"].notna().all():
        records.append(_build_note("only_cancers"))
    outputs = {"results.notes": t.NOTES, "results.paths": t.TUNING_PATHS}
    for name, frame in build_tables(t.STUDY, records).items():
        context.write_table(outputs[name].name, frame)
    inputs = roles.dropna().rename(columns={"compared_as": "input"})
    composite = {"input": [t.COMPOSITE_COLUMN], "score": [compute_composite_id(weights)]}
    context.write_table(t.MODEL_INPUTS.name, pd.concat([inputs, pd.DataFrame(composite)]))


def _build_note(code: str, **parameters: str) -> Record:
    topic, template = _NOTES[code]
    return build_note(topic, code, template, **parameters)


def _describe_library(library: pd.DataFrame) -> Records:
    retained = library[library["status"] == "kept"]
    if retained["in_validation_cohort"].isna().any():
        yield _build_note("unknown_development_cohort")
    if retained["trait_ids"].isna().any():
        yield _build_note("unknown_trait")
    comparators = library.dropna(subset="compared_as")
    for score in comparators["score"][comparators["in_validation_cohort"].eq(True)]:
        yield _build_note("comparator_leakage", score=score)
    if comparators.empty:
        yield _build_note("no_comparator_score")


def _describe_selection(
    cohort: pd.DataFrame, tuning: pd.DataFrame, weights: pd.DataFrame, settings: SelectionSettings
) -> Records:
    if tuning.empty:
        yield _build_note("no_composite")
        return
    varying = ", ".join(name for name in settings.confounders if cohort[name].nunique() > 1)
    yield _build_note("adjusted_auc_estimator", estimator=settings.estimator, confounders=varying)
    yield _build_note("fixed_composite")
    if absent := [n for n in settings.confounders if n != "platform" and cohort[n].isna().all()]:
        yield _build_note("absent_confounders", confounders=", ".join(absent))
    if not tuning["converged"].all():
        yield _build_note("unconverged_fits")
    if weights.empty:
        yield _build_note("empty_composite")


def _describe_scoring_file(weights: pd.DataFrame, scoring_file: pd.DataFrame) -> Records:
    if weights["not_folded_because"].notna().any():
        extent = "leaves out some of its scores" if len(scoring_file) else "could not be written"
        yield _build_note("incomplete_scoring_file", extent=extent)
    if (scoring_file["largest_error"] > _MAX_ROUNDING_ERROR).any():
        yield _build_note("inexact_scoring_file")


def _describe_tuning(
    outcomes: pd.Series[int], tuning: pd.DataFrame, weights: pd.DataFrame
) -> Records:
    """Yield the cross-validated curves, and the selected fit's coefficients per SD."""
    sample = {"model": t.COMPOSITE_COLUMN, "n": len(outcomes), "events": int(outcomes.sum())}
    for fit in tuning[tuning["converged"]].to_dict("records"):
        labels = sample | {name: fit[name] for name in ("alpha", "penalty", "chosen")}
        limits = compute_wald_limits(fit["mean"], fit["se"])._asdict()
        yield "paths", {**labels, "metric": "adjusted_auc", "term": "all", **limits}
        yield "paths", {**labels, "metric": "parameters", "term": "all", "estimate": fit["kept"]}
        for term, estimate in weights["log_odds_per_sd"].items() if fit["chosen"] else ():
            yield "paths", {**labels, "metric": "coefficient", "term": term, "estimate": estimate}
