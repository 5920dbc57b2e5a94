"""Build forest plots from result rows."""

from collections.abc import Iterator, Mapping, Sequence

from crcrisk.disclosure.rows import Row, is_number
from crcrisk.report import formatting as fmt
from crcrisk.report.blocks import Axis, Figure, Forest, ForestRow, Style
from crcrisk.report.study import Study

CHANCE_AUC = 0.5
_MAX_PANEL_ROWS = 12


def build_row(
    label: str,
    row: Row,
    formatter: fmt.Formatter = fmt.format_three_decimals,
    *,
    column: str = "estimate",
    note: str = "",
    style: Style = 0,
) -> ForestRow:
    """Return the forest row for the estimate in `column` of `row`."""
    estimate = row[column] if is_number(row.get(column)) else None
    text = fmt.format_interval(row, formatter, column)
    return ForestRow(label, text, estimate, fmt.get_limits(row, column), note, style)


def build_published_rows(study: Study, metric: str, row: Row) -> list[ForestRow]:
    """Return the paper's value of `metric` for `row`, if it has one."""
    published = study.find_published(metric, row)
    if not published:
        return []
    label = f"Published: {study.paper['name']}"
    return [build_row(label, published, select_published_formatter(published), style="published")]


def select_published_formatter(published: Row) -> fmt.Formatter:
    """Return a formatter that adds no digit to the values of `published`."""
    values = [published[name] for name in ("estimate", "lower", "upper") if name in published]
    has_three = any(round(value, 2) != value for value in values)
    return fmt.format_three_decimals if has_three else fmt.format_two_decimals


def build_forest(
    name: str,
    title: str,
    caption: str,
    groups: Mapping[str, Sequence[ForestRow]],
    axis: Axis,
    reference: float,
) -> Iterator[Figure]:
    """Yield a figure of `groups` by heading, in panels that share `axis`, unless it is empty."""
    rows = [row for members in groups.values() for row in members]
    if all(row.estimate is None or row.style == "published" for row in rows):
        return
    panels: list[list[ForestRow]] = [[]]
    panel_size = len(rows) / -(-len(rows) // _MAX_PANEL_ROWS)
    for heading, members in groups.items():
        for index, row in enumerate(members):
            is_full = sum(bool(each.text) for each in panels[-1]) >= panel_size
            if is_full and row.style != "published":
                panels.append([])
            panels[-1] += [ForestRow(heading)] * bool(heading and (not index or not panels[-1]))
            panels[-1].append(row)
    values = [
        reference,
        *(x for r in rows for x in (r.estimate, *(r.limits or ())) if x is not None),
    ]
    if axis.scale == "log":
        bounds = max(min(values), 0.01) / 1.15, min(max(values), 100) * 1.15
    else:
        margin = (max(values) - min(values)) / 20 or 0.05
        bounds = min(values) - margin, max(values) + margin
    if any(row.style == "published" for row in rows):
        caption += " Open diamonds are published estimates, from other data."
    shared = Axis(f"{axis.label} (95% CI)", axis.scale, bounds)
    yield Figure(name, title, caption, [Forest("", shared, reference, panel) for panel in panels])
