"""The `[omop]` settings, and the settings tables that `sql/omop/` reads."""

from datetime import date
from typing import Literal

from crcrisk.config import ConfigModel
from crcrisk.engine.model.node import Node
from crcrisk.engine.model.settings_tables import build_settings_node
from crcrisk.engine.model.table import Column, Table
from crcrisk.sources.schema import EVENTS
from crcrisk.tables.dates import DateOrder


class OmopSettings(ConfigModel):
    """An OMOP CDM. A row's type and visit concepts decide where it was recorded."""

    path: str | None = None
    """A directory of CSV or Parquet files named after their tables, or a DuckDB file."""
    database_schema: str | None = None
    """The CDM's schema, in a DuckDB file that contains more than one."""
    date_order: DateOrder | None = None
    """How to read 01/02/2020 if no other date decides it: "day-first" or "month-first"."""
    primary_care_visits: tuple[int, ...] = (8940, 9202, 581477, 38004247, 38004453)
    """Values of visit_concept_id for primary care. A visit in no list has an unknown context."""
    hospital_visits: tuple[int, ...] = (
        *(262, 5084, 8650, 8717, 8756, 8870, 8883, 8971, 9201, 9203, 32037),
    )
    """Values of visit_concept_id for a hospital. They take precedence over primary care."""
    primary_care_types: tuple[int, ...] = (
        *(32020, 32817, 32822, 32827, 32831, 32833, 32836, 32840, 32856),
        *(38000175, 38000245, 38000267, 38000275, 38000280, 44818701, 44818702),
    )
    """Values of *_type_concept_id that count as primary care in a row that has no visit."""
    hospital_types: tuple[int, ...] = ()
    """Values of *_type_concept_id for a hospital, regardless of the visit."""
    registry_types: tuple[int, ...] = (32879,)
    """Values of *_type_concept_id for a cancer registry."""
    death_types: tuple[int, ...] = (32815,)
    """Values of *_type_concept_id for a death certificate."""
    left_out_types: tuple[int, ...] = (
        *(32851, 32862, 32865, 32883, 44814721, 44818704, 45905770, 45905771),
    )
    """Values of *_type_concept_id whose rows are rejected: surveys and self-reports."""
    context_concepts: tuple[int, ...] = (
        *(1340204, 4051104, 4167217, 4210989, 4214956, 4219847),
        *(9189, 9190, 4132135, 4188540, 45878245),
        *(32899, 32906, 4033240),
    )
    """Concepts that mark a row as history, family history, absent, suspected or resolved."""
    period_end: Literal["detect", "observation", "last_event"] = "detect"
    """What ends an observation period: the end of "observation", or the person's "last_event"."""
    coverage_end: date | None = None
    """The last date to which the data are complete. By default it is derived from the periods."""


_SOURCES = Table(
    "settings.omop_sources",
    "The OMOP concepts that identify where a row was recorded.",
    {
        "field": Column("VARCHAR", "`visit` or `type`."),
        "concept_id": Column("BIGINT", "The concept."),
        "source": EVENTS.columns["source"],
    },
    key=("field", "concept_id"),
)
_CONTEXTS = Table(
    "settings.omop_contexts",
    "The OMOP concepts that mark a row as other than the person's current finding.",
    {"concept_id": _SOURCES.columns["concept_id"]},
    key=("concept_id",),
)
_FOLLOW_UP = Table(
    "settings.omop_follow_up",
    "How the end of an OMOP observation period is interpreted.",
    {
        "period_end": Column("VARCHAR", "`detect`, `observation` or `last_event`."),
        "coverage_end": Column("DATE", "The configured end of the data; null to derive it."),
    },
)


def build_omop_settings_nodes(settings: OmopSettings) -> list[Node]:
    """Build the nodes of the `settings.omop_*` tables."""
    # A later entry overrides an earlier one for the same concept.
    sources = {
        (field, concept_id): source
        for field, source, concept_ids in (
            ("visit", "gp", settings.primary_care_visits),
            ("visit", "hospital", settings.hospital_visits),
            ("type", "gp", settings.primary_care_types),
            ("type", "hospital", settings.hospital_types),
            ("type", "registry", settings.registry_types),
            ("type", "death", settings.death_types),
        )
        for concept_id in concept_ids
    }
    source_rows = [
        {"field": field, "concept_id": concept_id, "source": source}
        for (field, concept_id), source in sources.items()
    ]
    contexts = [{"concept_id": concept_id} for concept_id in sorted(set(settings.context_concepts))]
    return [
        build_settings_node(_SOURCES, source_rows),
        build_settings_node(_CONTEXTS, contexts),
        build_settings_node(_FOLLOW_UP, [dict(settings)]),
    ]
