"""Data quality, the disclosure policy and provenance."""

from collections.abc import Iterator

from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.disclosure.rows import Rows, filter_rows, group_rows
from crcrisk.report import formatting as fmt
from crcrisk.report.blocks import Block, Bullets, Paragraph, Table
from crcrisk.report.data import ReportData
from crcrisk.report.labels import lower_first
from crcrisk.sources.schema import LOAD_REPORT

_MAX_SCORES = 12
_MATCH_FAILURES = ("not_found", "alleles_differ", "ambiguous", "low_quality")


def build_load_report(data: ReportData) -> Iterator[Block]:
    rows = [row for row in data.tables.get("records.load_report", []) if row["kind"] != "codelist"]
    rows.sort(key=lambda row: (row["kind"], row["file"]))
    details = {
        name: column.description
        for name, column in LOAD_REPORT.columns.items()
        if column.type == "BIGINT"
        and not name.startswith("rows_")
        and any(r.get(name) for r in rows)
    }
    columns = ("rows_read", "rows_kept", *details)
    yield Table(
        "loading",
        "The rows of each file",
        ["File", *(_format_heading(name.removeprefix("rows_")) for name in columns)],
        [[row["file"], *(fmt.format_count(row[name]) for name in columns)] for row in rows],
        " ".join(f"{_format_heading(name)}: {lower_first(text)}" for name, text in details.items()),
    )


def build_checks(data: ReportData) -> Iterator[Block]:
    rows, failed = data.tables.get("meta.checks", []), _list_failed_checks(data)
    if rows:
        yield Paragraph(
            f"{len(rows) - len(failed)} of {len(rows)} checks passed, and {len(failed)} gave a "
            "warning. A release is published only if every blocking check passes."
        )
    body = [
        [r["table_name"], r["description"], fmt.format_count(r["offending_rows"])] for r in failed
    ]
    yield Table(
        "warnings", "Warnings", ["Table", "Expectation", "Violations"], body, text_columns=2
    )


def build_check_warning(data: ReportData) -> Iterator[Block]:
    """Yield the failed checks of the release as a whole, such as drift, for the summary."""
    if failed := filter_rows(_list_failed_checks(data), table_name="release"):
        yield Paragraph(
            "These expectations do not hold:", "The release failed checks.", is_warning=True
        )
        yield Bullets([row["description"] for row in failed])


def build_matching(data: ReportData) -> Iterator[Block]:
    primary = data.tables.get("genetics.matching", [])
    rows = [
        row for name, table in data.tables.items() if name.endswith(".matching") for row in table
    ]
    listed = sorted(rows, key=lambda row: (row not in primary, row["overlap"] or 0))[:_MAX_SCORES]
    note = "These counts are of variants and not of people, so they are exact."
    if len(listed) < len(rows):
        note += f" Of {len(rows):,} scores, these matched worst. The export lists all of them."
    body = []
    for row in listed:
        other = (row["rows_read"] or 0) - sum(row[x] or 0 for x in ("matched", *_MATCH_FAILURES))
        counts = [row["rows_read"], row["matched"], *map(row.get, _MATCH_FAILURES), other]
        label = row["score"] + " (rejected)" * bool(row["set_aside"])
        body.append([label, fmt.format_percent(row["overlap"]), *map(fmt.format_count, counts)])
    header = [
        "Score",
        "Overlap",
        "Variants",
        "Matched",
        *map(_format_heading, _MATCH_FAILURES),
        "Other",
    ]
    yield Table("matching", "The match between scoring files and genotypes", header, body, note)


def build_code_lists(data: ReportData) -> Iterator[Block]:
    yield Table(
        "code_lists",
        "Code lists",
        ["Phenotype", "Example", "Coding systems", "Codes"],
        [
            [
                name,
                next((row["term"] for row in codes if row["term"]), ""),
                ", ".join(group_rows(codes, "system")),
                fmt.format_count(len(codes)),
            ]
            for name, codes in group_rows(
                data.tables.get("codelists.codes", []), "phenotype"
            ).items()
        ],
        "The export lists every code with its source. The packaged lists are model-labelled, and "
        "no clinician has reviewed them.",
        text_columns=3,
    )


def describe_policy(policy: DisclosurePolicy) -> list[str]:
    """Return the paragraphs that describe `policy` in the report and in an export's manifest."""
    redaction = (
        f"Counts from 1 to {policy.smallest_count - 1} are redacted. So is any value that would "
        "determine one: a rate or an odds ratio that depends on it, or another count from which "
        "it could be subtracted. A redacted count is therefore not always small. Curves are drawn "
        "from groups that are merged until each is large enough."
    )
    return [
        redaction if policy.smallest_count > 1 else "This project's settings redact no count.",
        f"Counts are rounded to the nearest {policy.round_to}. Rates, and the statistics of a "
        "cross-table such as an unadjusted odds ratio, are computed from the rounded counts. Other "
        "statistics are computed from the exact data, and rounded to three significant digits.",
    ]


def build_provenance(data: ReportData) -> Iterator[Block]:
    facts = [[name, value] for name, value in data.provenance.items()]
    if data.inputs:
        supplied = (f"{row['input']} ({row['files']})" for row in data.inputs if row["files"])
        absent = (row["input"] for row in filter_rows(data.inputs, files=0))
        facts.append(["Inputs (files)", ", ".join(supplied)])
        facts.append(["Inputs not supplied", ", ".join(absent) or "none"])
    yield Table("provenance", "The origin of this report", ["", ""], facts, text_columns=2)
    settings = [
        [name.removeprefix("settings."), _format_settings(rows)]
        for name, rows in data.settings.items()
        if rows
    ]
    yield Table("settings", "Settings", ["Table", "Values"], settings, text_columns=2)


def _list_failed_checks(data: ReportData) -> Rows:
    return [row for row in data.tables.get("meta.checks", []) if row["offending_rows"]]


def _format_heading(column: str) -> str:
    return fmt.capitalize_first(fmt.format_identifier(column))


def _format_settings(rows: Rows) -> str:
    if len(rows[0]) == 1:
        return ", ".join(str(*row.values()) for row in rows)
    if rows[0].keys() == {"setting", "value"}:
        rows = [{row["setting"]: row["value"] for row in rows}]
    return "\n".join("; ".join(f"{name} = {value}" for name, value in row.items()) for row in rows)
