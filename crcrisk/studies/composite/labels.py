"""Load the label tables, which list the people to study and optionally their outcomes."""

from pathlib import Path

import pandas as pd

from crcrisk import progress
from crcrisk.engine.execution.context import NodeContext
from crcrisk.errors import CrcriskError
from crcrisk.genetics.people import count_duplicate_rows
from crcrisk.sources.id_lists import has_withdrawn, read_withdrawn_ids
from crcrisk.sources.load_statistics import LoadStatistics
from crcrisk.sources.schema import PRINCIPAL_COMPONENT_COUNT
from crcrisk.sources.vocabulary import PEOPLE_CATEGORIES
from crcrisk.studies.composite.tables import LABELLED_PEOPLE, LABELS
from crcrisk.tables.ids import PERSON_ID_ALIASES
from crcrisk.tables.input_table import InputTable
from crcrisk.tables.reader import read_table
from crcrisk.tables.text import normalize_text

_OUTCOMES = ("outcome", "cancer", "advanced_adenoma")
_COMPONENTS = [f"pc{number}" for number in range(1, PRINCIPAL_COMPONENT_COUNT + 1)]
_OPTIONAL = (*_OUTCOMES, "age", "sex", "platform", "ancestry", "family_id", *_COMPONENTS)
_ALIASES = {
    "person_id": PERSON_ID_ALIASES,
    "outcome": ("advanced_neoplasia",),
    "cancer": ("crc", "colorectal_cancer"),
    "advanced_adenoma": ("advanced_adenomas",),
    "sex": ("gender",),
}
_MAX_AGE = 120


def load_labels(context: NodeContext) -> None:
    """Load `labels` and `selection_cohort`. A person in both is in the selection cohort only."""
    withdrawn = read_withdrawn_ids(context.node.files["withdrawals"])
    frames, report = [], []
    for kind in ("selection_cohort", "labels"):
        for path in context.node.files[kind]:
            rows, statistics = _read_label_file(path), LoadStatistics(path, kind)
            is_withdrawn = rows["person_id"].map(lambda person: has_withdrawn(person, withdrawn))
            statistics.count_rejected_rows(
                "withdrawn", dict.fromkeys(rows["person_id"][is_withdrawn], 1)
            )
            frames.append(
                rows[~is_withdrawn].assign(in_selection_cohort=kind == "selection_cohort")
            )
            statistics.counts.update(rows_read=len(rows), duplicate=count_duplicate_rows(frames))
            report.append(statistics.to_report_row())
    by_person = pd.concat(frames).groupby("person_id")
    if disagreeing := int((by_person["outcome"].nunique() > 1).sum()):
        raise CrcriskError(
            f"The tables of labels give {disagreeing:,} ids two different outcomes. If they are "
            "different people, give one cohort's ids a prefix."
        )
    people = by_person.first().reset_index()
    for table in (LABELS, LABELLED_PEOPLE):
        context.write_table(table.name, people[[name for name in table.columns if name in people]])
    context.write_table(context.node.tables[-1].name, report)


def _read_label_file(path: Path) -> pd.DataFrame:
    table = read_table(
        path, ["person_id"], optional=_OPTIONAL, aliases=_ALIASES, headerless=["person_id"]
    )
    if not table.has_known_header and len(table.to_original_frame().columns) > 1:
        raise CrcriskError(
            f"{path} has several columns, and none is named person_id. "
            "Name the columns in a header row."
        )
    outcomes = _read_outcomes(table)
    if table.other_columns:
        progress.log_info(f"{path}: columns not used: {', '.join(table.other_columns[:20])}.")
    ids, age = table.read_ids("person_id"), table.read_numbers("age")
    table.reject_rows(
        ids.duplicated(), "person_id", "repeats an earlier row's. Keep one row a person"
    )
    table.reject_rows(
        (age < 0) | (age > _MAX_AGE), "age", "is not an age in years. Correct or empty it"
    )
    return pd.DataFrame(
        {
            "person_id": ids,
            **outcomes,
            "age": age,
            **{
                name: table.read_categories(name, PEOPLE_CATEGORIES[name])
                for name in ("sex", "ancestry")
            },
            "platform": table.read_text("platform")
            .map(normalize_text, na_action="ignore")
            .astype("str"),
            "family_id": table.read_ids("family_id", required=False),
            **{name: table.read_numbers(name) for name in _COMPONENTS},
        }
    )


def _read_outcomes(table: InputTable) -> dict[str, pd.Series[bool]]:
    flags = {name: table.read_flags(name, yes=["case"], no=["control"]) for name in _OUTCOMES}
    subtypes = [flags[name] for name in _OUTCOMES[1:] if name in table]
    if not subtypes and "outcome" not in table:
        if table.other_columns:
            raise CrcriskError(
                f"{table.path} has no column named {', '.join(_OUTCOMES)}, and has others that "
                "the study cannot use. Rename the outcome's column; or remove the others, to take "
                "outcomes from the records."
            )
        return dict.fromkeys(("is_labelled", "outcome", "cancer"), flags["outcome"])
    outcome = flags["outcome"]
    if subtypes:
        has_subtype = subtypes[0] | subtypes[-1]
        table.reject_rows(
            (has_subtype & ~outcome).fillna(False),
            "outcome",
            "says no, beside a cancer or an advanced adenoma. Correct one of them",
        )
        outcome = outcome if "outcome" in table else has_subtype
    return {"is_labelled": outcome | True, "outcome": outcome, "cancer": flags["cancer"]}
