"""ROC curves and calibration plots."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from crcrisk.disclosure.rows import Row, Rows, filter_rows, group_rows, is_number
from crcrisk.report import formatting as fmt
from crcrisk.report.blocks import Axis, Block, Figure, Paragraph, Plot, Series
from crcrisk.report.study import PAPER_METHOD, Study

_MAX_CURVES = 4
# Rounding moves sensitivity in steps. With fewer steps, it determines the shape of the curve.
_MIN_ROC_STEPS = 6
_AREA_TOLERANCE = 0.03


def build_curves(study: Study) -> Iterator[Block]:
    yield from _build_roc(study)
    yield from _build_calibration(study)


def _build_roc(study: Study) -> Iterator[Block]:
    models, curves, omitted = study.list_tested_models("roc")[:_MAX_CURVES], [], []
    for index, model in enumerate(models):
        rows = study.select_rows("roc", model=model, split="test", subgroup="all")
        auc, name = study.find_metric("auc", model), study.format_model(model)
        points = [(0, 0), *sorted(map(_get_roc_point, rows)), (1, 1)]
        area = sum((x1 - x0) * (y0 + y1) / 2 for (x0, y0), (x1, y1) in pairwise(points))
        is_distorted = (
            auc and is_number(auc["estimate"]) and abs(area - auc["estimate"]) > _AREA_TOLERANCE
        )
        if is_distorted or rows[0]["cases"] < _MIN_ROC_STEPS * study.data.policy.round_to:
            omitted.append(name)
        else:
            curves.append(Series(name, points, index))
    if not curves or curves[0].style != 0:
        if study.find_metric("auc"):
            yield Paragraph(
                "No ROC curve is drawn. With so few cases, a curve from grouped, rounded counts "
                "would misstate the AUC, which is computed from the exact data."
            )
        return
    x, y = (Axis(f"{name}, %", "percent", (0, 1)) for name in ("1 - specificity", "Sensitivity"))
    chance = Series("", [(0, 0), (1, 1)], "reference")
    panels = [Plot("Models", x, y, [chance, *curves])]
    rules = [
        Series(study.format_model(row["model"]), [_get_roc_point(row)], index, "markers")
        for index, row in enumerate(
            study.select_rows("thresholds", split="test", basis="rule", subgroup="all"), 1
        )
        if is_number(row["sensitivity"]) and is_number(row["specificity"])
    ]
    panels += [Plot("Rules", x, y, [chance, curves[0], *rules])] * bool(rules)
    yield Figure(
        "roc",
        "ROC curves of held-out predictions",
        "Curves join grouped, rounded counts, so they are coarser than the data behind each AUC."
        + f" Omitted, since rounding would misstate the AUC: {'; '.join(omitted)}." * bool(omitted)
        + " A rule is measured on the people whom it can classify." * bool(rules),
        panels,
    )


def _get_roc_point(row: Row) -> tuple[float, float]:
    return 1 - row["specificity"], row["sensitivity"]


def _build_calibration(study: Study) -> Iterator[Block]:
    rows = [r for r in study.select_rows("calibration", subgroup="all") if is_number(r["observed"])]
    tested = study.list_tested_models() if study.is_external else [study.main_model, PAPER_METHOD]
    # An external model is validated on everyone, since its fit saw none of them.
    keys = [(model, "test") for model in tested] + list(
        group_rows(filter_rows(rows, split="all"), "model", "split")
    )
    panels = [
        _build_calibration_panel(study, groups)
        for model, split in keys
        if (groups := filter_rows(rows, model=model, split=split))
    ]
    if panels:
        yield Figure(
            "calibration",
            "Calibration of held-out predictions",
            "Points are the observed risk, from rounded counts, against the mean predicted risk in "
            "each decile. Adjacent deciles are merged until each group may be disclosed. "
            "Calibrated risks lie on the diagonal.",
            panels,
        )


def _build_calibration_panel(study: Study, groups: Rows) -> Plot:
    keys = {name: groups[0][name] for name in ("model", "split", "subgroup")}
    smooth = [
        row
        for row in study.select_rows("calibration_curves", **keys)
        if fmt.get_limits(row, "observed")
    ]
    top = 1.05 * max(row[name] for row in groups for name in ("predicted", "observed_upper"))
    series = [Series("", [(0, 0), (top, top)], "reference")]
    if smooth:
        series.append(replace(_build_risk_series("Spline fit", smooth), style=1))
    series.append(replace(_build_risk_series("Risk groups" * bool(smooth), groups), kind="markers"))
    x, y = (Axis(f"{name} risk, %", "percent", (0, top)) for name in ("Predicted", "Observed"))
    return Plot(study.format_model(keys["model"]), x, y, series)


def _build_risk_series(label: str, rows: Rows) -> Series:
    rows = sorted(rows, key=lambda row: row["predicted"])
    limits = [(row["observed_lower"], row["observed_upper"]) for row in rows]
    return Series(label, [(row["predicted"], row["observed"]) for row in rows], limits=limits)
