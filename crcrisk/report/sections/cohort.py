"""The participants: the design, the flow diagram and Table 1."""

from collections.abc import Iterator

from crcrisk.disclosure.rows import REDACTED, Row, Rows, find_row, group_rows, is_number
from crcrisk.report import formatting as fmt
from crcrisk.report.blocks import Block, Figure, Flow, Paragraph, Stage, Table
from crcrisk.report.labels import Labels
from crcrisk.report.study import Study


def build_cohort(study: Study) -> Iterator[Block]:
    if description := study.info.get("description"):
        yield Paragraph(description)
    yield from _build_flow(study)
    subgroups = group_rows(study.select_rows("characteristics", split="all"), "subgroup")
    ordered = sorted(
        subgroups, key=lambda name: (name != "all", name == "outcome=0", name != "outcome=1")
    )
    columns = {("all", name): study.labels.format_subgroup(name) for name in ordered}
    yield _build_characteristics(study, "Characteristics of the cohort, by outcome", columns)
    columns = {(split, "all"): study.format_split(split) for split in _list_splits(study)}
    yield _build_characteristics(study, "Characteristics of each split", columns)
    yield _build_guideline_groups(study)


def describe_exclusions(steps: Rows, labels: Labels) -> list[tuple[str, str]]:
    """Return the reason and count of each of `steps`. Adjacent redacted steps share a line."""
    lines: list[tuple[str, str]] = []
    pooled: list[str] = []
    previous, index = steps[0]["started"], 0
    for step in steps:
        reason = labels.get_label("reasons", step["reason"])
        if not step.get("applied", True):
            lines.append((reason, "not applied"))
        elif step["excluded"] != REDACTED:
            lines.append((reason, fmt.format_count(step["excluded"])))
        else:
            index = index if pooled else len(lines)
            pooled.append(reason)
        if is_number(step["remaining"]) or step is steps[-1]:
            count = fmt.REDACTED_TEXT
            if is_number(previous) and is_number(step["remaining"]) and len(pooled) > 1:
                count = f"about {fmt.format_count(previous - step['remaining'])}"
            lines[index:index] = [(fmt.join_words(pooled, "or"), count)] * bool(pooled)
            pooled, previous = [], step["remaining"]
    return [(fmt.capitalize_first(reason), count) for reason, count in lines]


def _list_splits(study: Study) -> list[str]:
    """Return the splits of Table 1 in the order of their use."""
    names = set(group_rows(study.select_rows("characteristics"), "split")) - {"all"}
    return sorted(names, key=lambda name: (name == "test", name == "train", name))


def _build_flow(study: Study) -> Iterator[Block]:
    def build_stage(label: str, split: str) -> Stage:
        n, cases = study.get_group_size(split), study.get_group_size(split, "outcome=1")
        size = f"n = {fmt.format_count(steps[-1]['remaining'] if n is None else n)}"
        return Stage(label, size + f", {fmt.format_count(cases)} cases" * is_number(cases))

    if steps := study.get_table("attrition"):
        start = f"n = {fmt.format_count(steps[0]['started'])}"
        stages = [
            Stage("People in the records", start, describe_exclusions(steps, study.labels)),
            build_stage("Study cohort", "all"),
        ]
        branches = [build_stage(study.format_split(split), split) for split in _list_splits(study)]
        yield Figure(
            "flow",
            "Flow of participants",
            "Each person is counted under the first reason that excludes them. A step that "
            "excludes few people shares its line with an adjacent one. Counts are rounded, so "
            "they may not sum to the total.",
            [Flow(stages, branches)],
        )


def _build_characteristics(study: Study, title: str, columns: dict[tuple[str, str], str]) -> Table:
    body = [["People", *(fmt.format_count(study.get_group_size(*key)) for key in columns)]]
    for name, cells in group_rows(study.select_rows("characteristics"), "variable").items():
        levels = {
            level: [find_row(rows, split=split, subgroup=subgroup) for split, subgroup in columns]
            for level, rows in group_rows(cells, "level").items()
        }
        body += _build_variable_rows(study.labels, name, levels)
    note = "Cells are mean (SD) or count (%). The exported table adds quartiles."
    return Table("characteristics", title, ["", *columns.values()], body if columns else [], note)


def _build_variable_rows(
    labels: Labels, name: str, levels: dict[str, list[Row | None]]
) -> Iterator[list[str]]:
    label, width = labels.get_label("variables", name), len(next(iter(levels.values())))
    pools: dict[str, list[str]] = {}
    for index, column in enumerate(zip(*levels.values(), strict=True)):
        for row in (row for row in column if row and row["count_with_redacted"]):
            members = (x["level"] for x in column if x and x["count"] == REDACTED)
            pool = fmt.join_words((labels.get_label("levels", level) for level in members), "or")
            pools.setdefault(pool, [""] * width)[index] = _format_count(row, "count_with_redacted")
    if any(row and row["mean"] is not None for row in levels.get("value", ())):
        yield [label, *map(_format_mean, levels.pop("value"))]
    elif levels.keys() >= {"true", "false"}:
        del levels["false"]
        yield [label, *map(_format_count, levels.pop("true"))]
    else:
        yield [label, *[""] * width]
    for level, cells in levels.items():
        yield [fmt.INDENT + labels.get_label("levels", level), *map(_format_count, cells)]
    for pool, texts in pools.items():
        if "value" not in pool.split():
            yield [f"{fmt.INDENT}{pool}, combined", *texts]


def _format_mean(row: Row | None) -> str:
    if row is None or not is_number(row["mean"]):
        return fmt.format_count(row and row["mean"])
    moments = row["mean"], row["sd"]
    decimals = max(len(f"{value:.10f}".rstrip("0").partition(".")[2]) for value in moments)
    return "{} ({})".format(*(fmt.format_number(value, decimals) for value in moments))


def _format_count(row: Row | None, column: str = "count") -> str:
    count = fmt.format_count(row and row[column])
    if not (row and is_number(row[column]) and is_number(row["n"]) and row["n"]):
        return count
    return f"{count} ({fmt.format_percent(row[column] / row['n'])})"


def _build_guideline_groups(study: Study) -> Table:
    body: list[list[str]] = []
    for guideline, rows in group_rows(study.get_table("guideline_actions"), "guideline").items():
        body.append([study.format_model(guideline)])
        for row in sorted(rows, key=lambda row: (row["risk_group"], row["action"])):
            rates = study.get_table("follow_up_rates")
            followed = find_row(rates, guideline=guideline, risk_group=row["risk_group"])
            advice = fmt.format_identifier(f"{row['risk_group']}: {row['action']}")
            percentages = map(fmt.format_percent, (row["rate"], followed and followed["rate"]))
            body.append([fmt.capitalize_first(advice), fmt.format_size(row), *percentages])
    return Table(
        "guideline_groups",
        "The advice of each guideline, and the outcomes that followed",
        ["Risk group: advice", "Cases / people", "Risk", "Followed up"],
        body,
        "Followed up is the proportion of the whole risk group whose outcome is known. If it "
        "differs between groups, see the weighted sensitivity analyses.",
    )
