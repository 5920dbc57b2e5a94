"""The selection of predictors, for each model that selects them."""

from collections.abc import Iterator

from crcrisk.disclosure.rows import Rows, filter_rows, find_row, group_rows, is_number
from crcrisk.report import formatting as fmt
from crcrisk.report.blocks import Axis, Block, Figure, Paragraph, Plot, Series, Table
from crcrisk.report.sections.models import build_univariable_table
from crcrisk.report.study import PAPER_METHOD, Study
from crcrisk.studies.results import FINAL

_MAX_RANK = 5
_MAX_NAMED_PATHS = 6
type _Columns = dict[str, tuple[str, fmt.Formatter]]
_RANKINGS: dict[str, tuple[str, str, _Columns]] = {
    "all_subsets": (
        "The best subsets of the screened variables, by AIC",
        "A lower AIC is better. The weight is the model's share of the support among all subsets.",
        {
            "parameters": ("Parameters", fmt.format_count),
            "aic": ("AIC", fmt.format_one_decimal),
            "delta_aic": ("Above the best", fmt.format_one_decimal),
            "akaike_weight": ("Akaike weight", fmt.format_three_decimals),
        },
    ),
    "model_averaging": (
        "The most probable models, by Bayesian model averaging",
        "Probabilities are from BIC, within Occam's window. R² is Nagelkerke's. All metrics are "
        "measured on training rows.",
        {
            "posterior": ("Probability", fmt.format_three_decimals),
            "bic": ("BIC", fmt.format_one_decimal),
            "nagelkerke_r2": ("R²", fmt.format_three_decimals),
            "brier": ("Brier score", fmt.format_three_decimals),
            "auc": ("AUC", fmt.format_three_decimals),
        },
    ),
}
_STABILITY: _Columns = {
    "share_selected": ("Resamples that select it", fmt.format_percent),
    "inclusion_probability": ("Inclusion probability", fmt.format_percent),
    "entry_rank": ("Rank of lasso entry", fmt.format_count),
}


def build_selection(study: Study) -> Iterator[Block]:
    yield from map(Paragraph, study.list_notes("selection", "subset_limit"))
    for model in (FINAL, PAPER_METHOD):
        rows = study.select_rows("selection", model=model)
        yield build_univariable_table(study, model)
        yield _build_forward_selection(study, filter_rows(rows, method="forward_auc"))
        yield from (
            _build_ranking(study, name, filter_rows(rows, method=name)) for name in _RANKINGS
        )
        yield _build_stability(study, model, rows)
    yield from _build_penalty_paths(study)


def _build_forward_selection(study: Study, rows: Rows) -> Table:
    columns = {
        (split, subgroup): study.format_split(split, PAPER_METHOD)
        + f": {study.labels.format_subgroup(subgroup).lower()}" * (subgroup != "all")
        for split in ("train", "cross_validation", "test")
        for subgroup in sorted(group_rows(filter_rows(rows, split=split), "subgroup"))
    }
    body = [
        [
            f"+ {study.labels.format_variable(aucs[0]['variable'])}",
            *(
                fmt.format_interval(
                    find_row(aucs, split=split, subgroup=subgroup), fmt.format_two_decimals
                )
                for split, subgroup in columns
            ),
        ]
        for _, aucs in sorted(group_rows(rows, "step").items())
    ]
    note = (
        "Each step adds the variable that most raises the cross-validated AUC (95% CI). The AUC of "
        "one flag is redacted, since it determines the flag's cross-table."
    )
    return Table(
        "forward_selection", "AUC as variables are added", ["Step", *columns.values()], body, note
    )


def _build_ranking(study: Study, method: str, rows: Rows) -> Table:
    title, note, columns = _RANKINGS[method]
    body = []
    for rank, metrics in sorted(group_rows(rows, "step").items()):
        if rank <= _MAX_RANK or metrics[0]["chosen"]:
            values = {row["metric"]: row["estimate"] for row in metrics}
            names = study.labels.join_variables((metrics[0]["variables"] or "").split(" + "))
            label = f"{rank}. {fmt.capitalize_first(names)}" + " (selected)" * bool(
                metrics[0]["chosen"]
            )
            body.append(
                [label, *(formatter(values.get(name)) for name, (_, formatter) in columns.items())]
            )
    return Table(
        method, title, ["Predictors", *(label for label, _ in columns.values())], body, note
    )


def _build_stability(study: Study, model: str, rows: Rows) -> Table:
    rows = sorted((row for row in rows if row["metric"] in _STABILITY), key=lambda row: row["step"])
    columns = {name: column for name, column in _STABILITY.items() if find_row(rows, metric=name)}
    selected = group_rows(study.select_rows("coefficients", model=model), "variable")
    body = [
        [
            study.labels.format_variable(variable) + " (selected)" * (variable in selected),
            *(
                fmt.format_interval(find_row(metrics, metric=name), column[1])
                for name, column in columns.items()
            ),
        ]
        for variable, metrics in group_rows(rows, "variable").items()
    ]
    return Table(
        "stability",
        f"Stability of the selection: {study.format_model(model)}",
        ["Variable", *(label for label, _ in columns.values())],
        body,
        "The selection is repeated in bootstrap resamples of the training rows. Limits are 95%.",
    )


def _build_penalty_paths(study: Study) -> Iterator[Block]:
    rows = [
        row
        for row in study.select_rows("paths")
        if is_number(row["estimate"]) and row["penalty"] > 0
    ]
    x = Axis("Penalty", "log")
    for model, path in group_rows(rows, "model").items():
        panels = []
        for label, points in (
            ("Cross-validated AUC", [row for row in path if row["metric"].endswith("auc")]),
            ("Non-zero coefficients", filter_rows(path, metric="parameters")),
        ):
            series = [
                Series(f"Mixing {alpha:g}", _get_path_points(curve), index)
                for index, (alpha, curve) in enumerate(sorted(group_rows(points, "alpha").items()))
            ]
            panels += [Plot("", x, Axis(label), series)] * bool(series)
        coefficients = filter_rows(path, metric="coefficient")
        coefficients.sort(key=lambda row: (not row["estimate"], -row["penalty"]))
        if len(group_rows(coefficients, "penalty")) > 1:
            series = []
            for index, (term, curve) in enumerate(group_rows(coefficients, "term").items()):
                label = study.labels.format_term({"term": term, "variable": term.partition("=")[0]})
                is_named = index < _MAX_NAMED_PATHS
                series.append(
                    Series(
                        label * is_named,
                        _get_path_points(curve),
                        index if is_named else "reference",
                    )
                )
            panels.append(Plot("", x, Axis("Log odds per SD"), series))
        caption = "Mixing runs from 0, which is ridge, to 1, which is the lasso."
        if chosen := find_row(path, chosen=True):
            caption += " The selected mixing is {alpha:g}, and the penalty {penalty:g}.".format(
                **chosen
            )
        if panels:
            yield Figure(
                f"penalty_{model}",
                f"The penalty path: {study.format_model(model)}",
                caption,
                panels,
            )


def _get_path_points(rows: Rows) -> list[tuple[float, float]]:
    return sorted((row["penalty"], row["estimate"]) for row in rows)
