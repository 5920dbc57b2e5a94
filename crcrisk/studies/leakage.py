"""The leakage check: a predictor must not change when a person's later records are removed."""

from collections.abc import Collection, Mapping
from graphlib import TopologicalSorter

from pydantic import Field

from crcrisk.config import ConfigModel
from crcrisk.engine.model.node import Check, Node, python_node
from crcrisk.engine.model.table import Column, Table
from crcrisk.engine.sql.parse_cache import parse_query

_SOURCE_SCHEMAS = ("records", "sources")


class Leakage(ConfigModel):
    """The exceptions to the rule that a predictor uses no record after the index date."""

    windows: dict[str, str] = Field(default_factory=dict)
    """By column: the last date of the records that it may use, as a SQL expression of
    `index_date` and the study's parameters."""
    ignore: tuple[str, ...] = ()
    """Columns that are not checked, such as those computed from other people's records."""
    date_columns: dict[str, str] = Field(default_factory=dict)
    """By table: the column that dates its rows, if that is not `event_date`, `exam_date`,
    `issue_date` or `start_date`."""


def build_leakage_check(
    study: str,
    settings: Leakage,
    predictors: Collection[str],
    joins: Collection[str],
    producers: Mapping[str, Node],
) -> tuple[Node, Check]:
    """Return the node that recomputes `predictors`, and the check that none of them changes.

    `producers` gives the node of each table that SQL files or the study define. The cohort's
    membership, Python nodes' outputs and tables without `person_id` keep their stored rows.
    """
    eligibility = f"{study}.eligibility"
    stored_only = {eligibility, f"{study}.designs"}
    columns = [name for name in dict.fromkeys(predictors) if name not in settings.ignore]
    dependencies: dict[str, tuple[str, ...]] = {}
    is_dated: dict[str, bool] = {}

    def trace_table(name: str) -> bool:
        """Return whether the table `name` has or derives from records that can be removed."""
        if name not in is_dated:
            is_dated[name] = False
            query = producers[name].query if name in producers else None
            if query is None:
                is_dated[name] = name.startswith(_SOURCE_SCHEMAS) or name in settings.date_columns
            elif name not in stored_only and {"person_id", "*"} & {*query.selected_columns}:
                is_dated[name] = any([trace_table(each) for each in query.inputs])  # noqa: C419
                if is_dated[name]:
                    dependencies[name] = query.inputs
        return is_dated[name]

    def has_predictor(name: str) -> bool:
        query = producers[name].query if name in producers else None
        return bool(query and {"*", *columns} & {*query.selected_columns})

    targets = [name for name in (f"{study}.cohort", *joins) if has_predictor(name)]
    targets = list(filter(trace_table, targets))
    order = [*TopologicalSorter(dependencies).static_order()]
    parameters_table = [name for name in [f"settings.{study}"] if name in producers]
    stored = sorted({*order, eligibility, *parameters_table} - dependencies.keys())
    table = Table(
        f"{study}.leakage",
        "Whether each predictor changes when the records after its window are removed.",
        {
            "predictor": Column("VARCHAR", "A column that a model or comparator reads."),
            "uses_later_records": Column("BOOLEAN", "Whether it changed for anyone in a sample."),
        },
        key=("predictor",),
        internal=True,
    )
    node = python_node(
        "crcrisk.studies.leakage_node:recompute_predictors",
        inputs=[f"{study}.cohort", *stored],
        outputs=[table],
        parameters={
            "study": study,
            "stored_tables": stored,
            "dated_tables": [name for name in stored if is_dated.get(name)],
            "queries": {name: producers[name].query for name in order if name in dependencies},
            "targets": targets,
            "windows": {name: settings.windows.get(name, "index_date") for name in columns},
            "date_columns": settings.date_columns,
        },
    )
    check = Check(
        f"{study}_predictors_precede_index_date",
        f"A predictor of the {study} study must not use records after the index date. Correct its "
        f"SQL, or declare the last date that it may use under [{study}.leakage.windows].",
        parse_query(f"select predictor from {table.name} where uses_later_records", table.name),
        aggregate=True,
    )
    return node, check
