"""The Python nodes among a study's generated cohort tables."""

from collections.abc import Sequence
from typing import Any

from crcrisk.engine.execution.context import NodeContext
from crcrisk.engine.sql.quoting import quote_identifier
from crcrisk.errors import CrcriskError
from crcrisk.genetics.kinship import select_relatives_to_drop
from crcrisk.sources.schema import EXTRA_COLUMNS

_KEY_COLUMNS = {"design", "person_id"}


def exclude_relatives(context: NodeContext, seed: int) -> list[dict[str, Any]]:
    """Return the fewest people whose removal breaks every pair of the input, in each design."""
    pairs: dict[str | None, list[tuple[str, str]]] = {}
    for row in context.read_rows(context.node.inputs[0]):
        pairs.setdefault(row.get("design"), []).append((row["person_id"], row["relative_id"]))
    return [
        {"person_id": person_id} | ({} if design is None else {"design": design})
        for design in sorted(pairs, key=str)
        for person_id in sorted(select_relatives_to_drop(pairs[design], seed))
    ]


def select_extra_columns(context: NodeContext, ignored: Sequence[str]) -> dict[str, str]:
    """Select the first input's columns except `ignored`. The other inputs must not have them."""
    (source, *computed), output = context.node.inputs, context.node.tables[0].name
    study, taken = output.split(".")[0], set[str]()
    for table in computed:
        names = {name.lower() for name in context.get_column_types(table)} - _KEY_COLUMNS
        if conflicts := sorted(names & taken):
            raise CrcriskError(
                f"sql/{table.replace('.', '/')}.sql selects '{conflicts[0]}', which the {study} "
                "cohort has already. Give it another name."
            )
        taken |= names
    extra = [n for n in context.get_column_types(source) if n not in ("person_id", *ignored)]
    for name in extra:
        if name.lower() in taken:
            label = "table of people" if source == EXTRA_COLUMNS.name else "pooled table"
            hint = f' To use it as the polygenic score, set score = "score" under [{study}].'
            raise CrcriskError(
                f"The {label} has a column '{name}', and the {study} cohort works out its own "
                f"'{name}'. Rename the column to offer it as a predictor, or remove it."
                + hint
                * (name == "score")
            )
    return {
        output: f"select {', '.join(map(quote_identifier, ['person_id', *extra]))} from {source}"
    }
