"""`records.people`: one row per person, merged from all sources."""

from collections.abc import Sequence

from crcrisk.engine.execution.context import NodeContext
from crcrisk.engine.sql.database import count_rows, get_column_types
from crcrisk.engine.sql.quoting import quote_identifier
from crcrisk.errors import CrcriskError
from crcrisk.sources.schema import EXTRA_COLUMNS, PEOPLE


def merge_people(context: NodeContext) -> None:
    """For a person in several inputs, each column takes the first non-null value in input order."""
    tables = context.node.inputs
    if not tables:
        return
    people = f"from {tables[0]}" if len(tables) == 1 else _build_merge_select(context, tables)
    context.write_table(PEOPLE.name, people)
    names = get_column_types(context.connection, people)
    extra_names = [name for name in names if name not in PEOPLE.columns]
    columns = ", ".join(map(quote_identifier, ["person_id", *extra_names]))
    context.write_table(EXTRA_COLUMNS.name, f"select {columns} from ({people})")


def _build_merge_select(context: NodeContext, tables: Sequence[str]) -> str:
    union = " union all by name ".join(
        f"select *, {rank} as source_rank from {table}" for rank, table in enumerate(tables)
    )
    # Ids from separate systems can collide, which would join one person's records to another's.
    conflict_count = count_rows(
        context.connection,
        f"select 1 from ({union}) group by person_id "
        "having min(sex) <> max(sex) or max(birth_date) - min(birth_date) > 366",
    )
    if conflict_count:
        raise CrcriskError(
            f"{' and '.join(tables)} share {conflict_count:,} ids whose sex or birth date differs. "
            "If they are different people, give one source's ids a prefix."
        )
    return (
        "select person_id, arg_min(columns(* exclude (person_id, source_rank)), source_rank) "
        f"from ({union}) group by person_id"
    )
