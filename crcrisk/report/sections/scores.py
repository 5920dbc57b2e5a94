"""Polygenic scores: the library behind a composite, and their distributions."""

from collections.abc import Iterator

from crcrisk.disclosure.rows import Rows, group_rows, parse_subgroup
from crcrisk.report import formatting as fmt
from crcrisk.report.blocks import Axis, Block, Figure, Flow, Paragraph, Plot, Series, Stage, Table
from crcrisk.report.study import Study

_MAX_WEIGHTS = 15


def build_library(study: Study) -> Iterator[Block]:
    steps, weights = study.get_table("library_flow"), study.get_table("weights")
    if not steps:
        return
    exclusions = [
        (
            fmt.capitalize_first(study.labels.get_label("reasons", row["reason"])),
            fmt.format_count(row["scores_dropped"]),
        )
        for row in steps
    ]
    supplied = steps[0]["scores_dropped"] + steps[0]["scores_remaining"]
    stages = [
        Stage("Scores supplied", fmt.format_count(supplied), exclusions),
        Stage("Candidates for the elastic net", fmt.format_count(steps[-1]["scores_remaining"])),
        Stage("In the composite", fmt.format_count(len(weights))),
    ]
    caption = "Each score is counted under the first reason that excludes it. The counts are exact."
    yield Figure("library", "Flow of polygenic scores", caption, [Flow(stages)])
    largest = sorted(weights, key=lambda row: -abs(row["log_odds_per_sd"]))[:_MAX_WEIGHTS]
    yield Table(
        "weights",
        "The scores with the largest weights in the composite",
        ["Score", "Trait", "Log odds per SD"],
        [
            [r["score"], r["trait"] or "", fmt.format_significant(r["log_odds_per_sd"])]
            for r in largest
        ],
        "Penalised coefficients have no confidence limits. The export lists all "
        f"{len(weights):,}, with their licences.",
        text_columns=2,
    )


def build_distributions(study: Study) -> Iterator[Block]:
    yield from map(Paragraph, study.list_notes("score"))
    panels, body = [], []
    for (model, split), bins in group_rows(
        study.select_rows("distributions"), "model", "split"
    ).items():
        series = []
        for index, (subgroup, rows) in enumerate(group_rows(bins, "subgroup").items()):
            label, points = study.labels.format_subgroup(subgroup), _compute_densities(rows)
            series += [Series(label, points, index)] * (len(points) > 1)
            moments = (study.find_metric(name, model, split, subgroup) for name in ("mean", "sd"))
            texts = (fmt.format_interval(row, fmt.format_two_decimals) for row in moments)
            body.append([label, fmt.format_count(rows[0]["n"]), *texts])
        variables = fmt.join_words(parse_subgroup(bins[0]["subgroup"]))
        title = f"{'The cohort' if split == 'all' else study.format_split(split)}, by {variables}"
        x = Axis(f"{study.format_model(model)}, SD", bounds=(-3, 3))
        panels += [Plot(title, x, Axis("Density", bounds=(0, None)), series)] * bool(series)
    if panels:
        caption = "Lines join the midpoints of histogram bins. Sparse bins are merged, and the "
        caption += "open-ended tails are omitted."
        yield Figure("score_distribution", "Distribution of the score", caption, panels)
    header = ["Group", "People", "Mean (95% CI)", "SD"]
    yield Table("score_groups", "The score in each group, in standard deviations", header, body)


def _compute_densities(bins: Rows) -> list[tuple[float, float]]:
    return [
        ((low + high) / 2, row["count"] / row["n"] / (high - low))
        for row in bins
        if (low := row["bin_from"]) is not None and (high := row["bin_to"]) is not None
    ]
