"""The discrimination and calibration metrics of each model."""

from collections.abc import Iterator
from itertools import batched

from crcrisk.disclosure.rows import group_rows, parse_subgroup
from crcrisk.report import formatting as fmt
from crcrisk.report.blocks import Axis, Block, ForestRow, Table
from crcrisk.report.sections.forests import (
    CHANCE_AUC,
    build_forest,
    build_published_rows,
    build_row,
)
from crcrisk.report.study import PAPER_METHOD, Study

METRICS: dict[str, tuple[str, fmt.Formatter]] = {
    "auc": ("AUC", fmt.format_three_decimals),
    "adjusted_auc": ("Adjusted AUC", fmt.format_three_decimals),
    "harrell_c": ("Harrell's C", fmt.format_three_decimals),
    "auc_optimism": ("Bootstrap optimism of the AUC", fmt.format_three_decimals),
    "shrinkage_factor": ("Shrinkage factor", fmt.format_three_decimals),
    "corrected_auc": ("AUC, corrected for optimism", fmt.format_three_decimals),
    "observed_expected": ("Observed / expected", fmt.format_two_decimals),
    "calibration_intercept": ("Calibration intercept", fmt.format_two_decimals),
    "calibration_slope": ("Calibration slope", fmt.format_two_decimals),
    "corrected_calibration_slope": ("Slope, corrected for optimism", fmt.format_two_decimals),
    "hosmer_lemeshow_p": ("Hosmer-Lemeshow p", fmt.format_p_value),
    "prediction_instability": ("Mean change in risk across bootstrap fits", fmt.format_risk),
    "mean_risk": ("Mean predicted risk", fmt.format_risk),
    "observed_risk": ("Observed risk", fmt.format_risk),
    "brier": ("Brier score", fmt.format_significant),
    "scaled_brier": ("Scaled Brier score", fmt.format_three_decimals),
    "nagelkerke_r2": ("Nagelkerke's R²", fmt.format_three_decimals),
    "candidate_parameters": ("Planned parameters", fmt.format_count),
    "minimum_sample_size": ("Riley's minimum sample size", fmt.format_count),
}
CALIBRATION_NOTE = (
    "An AUC of 0.5 is chance. Calibrated risks have an observed to expected ratio of 1, an "
    "intercept of 0 and a slope of 1."
)
MAX_COLUMNS = 4


def build_performance(study: Study) -> Iterator[Block]:
    yield from _build_metric_tables(study)
    yield from _build_auc_forest(study)
    yield from _build_difference_forest(study)
    yield _build_external_models(study)


def _build_metric_tables(study: Study) -> Iterator[Block]:
    tested = study.list_tested_models()
    columns = [(model, "test") for model in tested]
    if not study.is_external:
        models = [model for model in (study.main_model, PAPER_METHOD) if model in tested]
        columns = [(model, split) for model in models for split in ("train", "test")]
    for batch in batched(columns, MAX_COLUMNS, strict=False):
        cells = {name: [study.find_metric(name, *column) for column in batch] for name in METRICS}
        body = [
            [label, *(fmt.format_interval(row, formatter) for row in cells[name])]
            for name, (label, formatter) in METRICS.items()
            if any(row and row["estimate"] is not None for row in cells[name])
        ]
        header = [
            study.format_model(model)
            + f": {study.format_split(split, model).lower()}" * (not study.is_external)
            for model, split in batch
        ]
        sizes = [["Cases / people", *map(fmt.format_size, cells["auc"])]] * bool(body)
        note = (
            CALIBRATION_NOTE
            + (
                " Apparent metrics are measured on the rows of the fit, and are optimistic. In "
                "cross-validation, the whole procedure is repeated without each person's fold."
            )
            * study.is_cross_validated
        )
        yield Table("performance", "Performance", ["Metric (95% CI)", *header], sizes + body, note)


def _build_auc_forest(study: Study) -> Iterator[Block]:
    metric = study.summary_metric
    groups: dict[str, list[ForestRow]] = {}
    for split, heading in (("test", "Held-out predictions"), ("all", "Everyone")):
        rows = study.select_rows("metrics", metric=metric, split=split, subgroup="all")
        groups[heading * (not study.is_external)] = groups.get("", []) + [
            line
            for row in sorted(rows, key=lambda row: row["model"] != study.main_model)
            for line in (
                build_row(study.format_model(row["model"]), row, note=fmt.format_size(row)),
                *build_published_rows(study, metric, row),
            )
        ]
    if sum(map(len, groups.values())) > 1:
        caption = (
            "The AUC is the probability that a case is ranked above a non-case."
            + " It is adjusted, so the confounders do not contribute." * (metric != "auc")
            + " Counts are cases / people."
        )
        axis = Axis(METRICS[metric][0])
        yield from build_forest(
            "auc", "Discrimination of each model", caption, groups, axis, CHANCE_AUC
        )


def _build_difference_forest(study: Study) -> Iterator[Block]:
    for metric in ("auc", "adjusted_auc"):
        groups: dict[str, list[ForestRow]] = {}
        rows = study.select_rows("comparisons", metric=f"{metric}_difference")
        for row in sorted(rows, key=lambda row: (row["subgroup"] != "all", row["subgroup"])):
            # A model that is refitted in a subgroup has that subgroup's level as a suffix.
            suffix = "".join(f"_{level}" for level in parse_subgroup(row["subgroup"]).values())
            names = (
                study.format_model(row[key].removesuffix(suffix)) for key in ("model", "comparator")
            )
            lines = groups.setdefault(study.labels.format_subgroup(row["subgroup"]), [])
            lines.append(build_row(" v ".join(names), row, note=fmt.format_test(row["p_value"])))
            lines += build_published_rows(study, f"{metric}_difference", row)
        yield from build_forest(
            f"{metric}_differences",
            f"Paired differences in {METRICS[metric][0].replace('Adjusted', 'adjusted')}",
            "Both models are measured on the same people. A positive difference favours the first.",
            groups,
            Axis("Difference"),
            0,
        )


def _build_external_models(study: Study) -> Table:
    metrics = ("auc", "observed_expected", "calibration_intercept", "calibration_slope")
    body = []
    rows = study.select_rows("metrics", split="all", subgroup="all", metric="observed_expected")
    for name in group_rows(rows, "model"):
        updated = [
            model for model in study.list_tested_models() if model.startswith(f"{name}_new_")
        ]
        for model, split in [(name, "all"), *((model, "test") for model in (name, *updated))]:
            cells = (
                fmt.format_interval(study.find_metric(m, model, split), METRICS[m][1])
                for m in metrics
            )
            body.append(
                [f"{study.format_model(model)}: {study.format_split(split).lower()}", *cells]
            )
    return Table(
        "external_models",
        "External models, as supplied and recalibrated",
        ["Model", *(METRICS[metric][0] for metric in metrics)],
        body,
        "A new intercept or slope is fitted to this cohort's training rows. Limits are 95%.",
    )
