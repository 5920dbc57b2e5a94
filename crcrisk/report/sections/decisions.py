"""The consequences of using the model: thresholds, comparisons with rules, and net benefit."""

from collections.abc import Iterator

from crcrisk.disclosure.estimates import NET_BENEFIT_DIFFERENCE, PROCEDURES_SAVED
from crcrisk.disclosure.groups import CLASSIFIED_BY
from crcrisk.disclosure.rows import (
    Row,
    Rows,
    filter_rows,
    find_row,
    group_rows,
    is_number,
    parse_subgroup,
)
from crcrisk.report import formatting as fmt
from crcrisk.report.blocks import Axis, Block, Figure, Paragraph, Plot, Series, Style, Table
from crcrisk.report.study import EVERYONE, Study

_DIFFERENCES = {
    "sensitivity_difference": "Sensitivity",
    "specificity_difference": "Specificity",
    "overuse_difference": "Overuse",
    "underuse_difference": "Underuse",
    "nri": "NRI",
}
# A decision curve with fewer distinct numbers of true positives is not informative.
_MIN_CURVE_LEVELS = 3


def build_decisions(study: Study) -> Iterator[Block]:
    yield build_net_benefit_table(study)
    yield from _build_decision_curves(study)
    yield _build_thresholds(study)
    yield _build_savings(study)
    yield _build_rule_comparisons(study)
    yield from map(Paragraph, study.list_notes("cutpoint", "comparator", "threshold"))


def build_net_benefit_table(study: Study) -> Table:
    """Return the main model's net benefit, and its gains, at the prespecified thresholds."""
    keys = {"model": study.main_model, "split": "test", "subgroup": "all"}
    rows = study.select_rows("thresholds", **keys, basis="fixed")
    gains = study.select_rows(
        "comparisons", **keys, metric=NET_BENEFIT_DIFFERENCE, comparator=EVERYONE
    )
    body = [
        [
            study.format_threshold(row),
            fmt.format_interval(row, fmt.format_per_1000, "net_benefit"),
            *[fmt.format_interval(find_row(gains, threshold=row["threshold"]), fmt.format_per_1000)]
            * bool(gains),
        ]
        for row in rows
        if row["net_benefit"] is not None
    ]
    return Table(
        "net_benefit",
        "Net benefit at the prespecified thresholds",
        [
            "Threshold",
            "Gain over investigating nobody",
            *["Gain over investigating everyone"] * bool(gains),
        ],
        body,
        "Net cases found per 1,000 people (95% CI), from rounded counts.",
    )


def _build_savings(study: Study) -> Table:
    procedures = fmt.capitalize_first(study.info["procedure_label"])
    return Table(
        "procedures",
        f"{procedures} needed to match each rule's sensitivity",
        ["Comparison", "Cases / people", "Change per 1,000 people (95% CI)"],
        [
            [
                f"{study.format_model(row['model'])} v {study.format_model(row['comparator'])}",
                fmt.format_size(row),
                fmt.format_interval(row, fmt.format_saving),
            ]
            for row in study.select_rows(
                "comparisons", basis="equal_sensitivity", metric=PROCEDURES_SAVED
            )
        ],
        "The model's ROC curve is read where it finds as many cases as the rule, among the people "
        "whom the rule can classify. Changes are from rounded counts.",
    )


def _build_thresholds(study: Study) -> Table:
    rows = study.select_rows("thresholds", split="test") or study.select_rows(
        "thresholds", split="all"
    )
    overall, body = filter_rows(rows, subgroup="all"), []
    for model, cutpoints in group_rows(
        (row for row in overall if row["basis"] != "rule"), "model"
    ).items():
        body.append([study.format_model(model)])
        body += [line for row in cutpoints for line in _build_threshold_rows(study, row)]
    for rule in filter_rows(overall, basis="rule"):
        body.append([f"People whom {study.format_model(rule['model'])} classifies"])
        matched = filter_rows(rows, subgroup=f"{CLASSIFIED_BY}={rule['model']}")
        body += [line for row in (rule, *matched) for line in _build_threshold_rows(study, row)]
    return Table(
        "thresholds",
        "Accuracy at each threshold",
        ["Positive if", "TP", "FN", "FP", "TN", "Sensitivity", "Specificity", "PPV", "NPV"],
        body,
        "True and false positives and negatives, and rates in % (95% CI) from those rounded counts"
        + ", weighted for censoring" * study.is_time_to_event
        + ". Overuse is 100 minus PPV, and underuse is 100 minus NPV. A threshold is redacted if "
        "it leaves few people on one side, or between it and another threshold.",
    )


def _build_threshold_rows(study: Study, row: Row) -> Iterator[list[str]]:
    label = (
        study.format_model(row["model"]) if row["basis"] == "rule" else _format_cutpoint(study, row)
    )
    if row["basis"] != "rule" and row["subgroup"] != "all" and row["model"] != study.main_model:
        label = f"{study.format_model(row['model'])} {label}"
    counts = (fmt.format_count(row[name]) for name in ("tp", "fn", "fp", "tn"))
    rates = ("sensitivity", "specificity", "ppv", "npv")
    yield [label, *counts, *(fmt.format_interval(row, fmt.format_points, rate) for rate in rates)]
    published = [point for rate in rates[:2] if (point := study.find_published(rate, row))]
    if len(published) == 2:
        threshold = published[0].get("threshold")
        label = "Published" + (f", ≥ {100 * threshold:.3g}%" if threshold else "")
        yield [
            label,
            *[""] * 4,
            *(fmt.format_points(point["estimate"]) for point in published),
            "",
            "",
        ]


def _format_cutpoint(study: Study, row: Row) -> str:
    basis = study.labels.get_label("bases", row["basis"].partition("=")[0])
    return f"≥ {study.format_threshold(row)}" + f", {basis}" * (basis != "fixed")


def _build_rule_comparisons(study: Study) -> Table:
    rows = [row for row in study.select_rows("comparisons") if row["metric"] in _DIFFERENCES]
    body: list[list[str]] = []
    for (model, rule), pair in group_rows(rows, "model", "comparator").items():
        body.append([f"{study.format_model(model)} minus {study.format_model(rule)}"])
        for metrics in group_rows(pair, "basis", "threshold").values():
            cells = (
                fmt.format_tested_interval(find_row(metrics, metric=name), fmt.format_points)
                for name in _DIFFERENCES
            )
            body.append([_format_cutpoint(study, metrics[0]), *cells])
    return Table(
        "rule_comparisons",
        "The model against each rule, at thresholds chosen in training rows",
        ["Positive if", *_DIFFERENCES.values()],
        body,
        "Differences in percentage points (95% CI), from rounded counts of the people whom both "
        "can classify. The p-values of sensitivity and specificity are McNemar's. NRI is the net "
        "reclassification improvement. A difference is redacted if a cell of the paired table is "
        "small.",
    )


def _build_decision_curves(study: Study) -> Iterator[Block]:
    rows = [
        r for r in study.select_rows("decision_curves", split="test") if is_number(r["net_benefit"])
    ]
    populations = group_rows(rows, "subgroup")
    if (shared := f"{CLASSIFIED_BY}=all") in populations:
        populations = {label: populations.get(label, []) for label in ("all", shared)}
    models = list(dict.fromkeys([study.main_model, *group_rows(rows, "model")]))
    panels = [
        _build_decision_panel(study, subgroup, points, [m for m in models if m != EVERYONE])
        for subgroup, points in populations.items()
        if len(group_rows(filter_rows(points, model=study.main_model), "tp")) >= _MIN_CURVE_LEVELS
    ]
    if panels:
        yield Figure(
            "decision_curves",
            "Decision curves",
            "Net benefit is the true positives minus the false positives weighted by the "
            "threshold's odds. The highest curve is the best strategy at a threshold, and "
            "investigating nobody scores 0. A band is the main model's 95% interval. Thresholds "
            "with few people between them are omitted, as is a rule with a small cell.",
            panels,
        )


def _build_decision_panel(study: Study, subgroup: str, rows: Rows, models: list[str]) -> Plot:
    last = max(row["threshold"] for row in filter_rows(rows, model=study.main_model))
    rows = [row for row in rows if row["threshold"] <= last]
    series = [Series("", [(0, 0), (last, 0)], "reference")]
    by_model = group_rows(rows, "model")
    for model in (name for name in (*models, EVERYONE) if name in by_model):
        points = [(row["threshold"], 1000 * row["net_benefit"]) for row in by_model[model]]
        pairs = [fmt.get_limits(row, "net_benefit") for row in by_model[model]]
        has_band = model == study.main_model and all(pairs)
        limits = [(1000 * low, 1000 * high) for low, high in filter(None, pairs) if has_band]
        style: Style = models.index(model) if model in models else "muted"
        series.append(Series(study.format_model(model), points, style, limits=limits))
    top = max(abs(max(y for line in series for _, y in line.points)), 0.1)
    rule = parse_subgroup(subgroup).get(CLASSIFIED_BY)
    title = study.labels.format_subgroup(subgroup)
    if rule:
        title = (
            f"People whom {'every rule' if rule == 'all' else study.format_model(rule)} classifies"
        )
    x = Axis("Threshold risk, %", "percent", (0, last))
    return Plot(title, x, Axis("Net benefit per 1,000", bounds=(-0.15 * top, 1.2 * top)), series)
