"""Divide the multi-score cohort into selection, estimation and validation groups, by family."""

import pandas as pd

from crcrisk.engine.execution.context import NodeContext
from crcrisk.genetics import kinship
from crcrisk.studies.composite import tables as t
from crcrisk.studies.modelling.splits import assign_splits

_STRATA = ("outcome", "sex")


def merge_families(context: NodeContext) -> None:
    """Merge the families of all input tables wherever they have a member in common."""
    pairs: list[tuple[str, str]] = []
    for table in context.node.inputs:
        members = context.read_table(table, ["person_id", "family_id"]).dropna()
        first_member = members.groupby("family_id")["person_id"].transform("first")
        pairs += zip(members["person_id"], first_member, strict=True)
    context.write_table(t.FAMILIES.name, kinship.assign_family_ids(pairs))


def assign_groups(
    context: NodeContext, selection_fraction: float, validation_fraction: float, seed: int
) -> None:
    """Assign each member to a group. `selection_fraction` is 0 with a separate selection cohort."""
    members = context.read_table(t.MEMBERS)
    later_groups = {"validation": validation_fraction, "estimation": 1 - validation_fraction}
    all_groups = {name: value * (1 - selection_fraction) for name, value in later_groups.items()}
    all_groups["selection"] = selection_fraction
    unassigned = members[~members["in_selection_cohort"]]
    is_reserved = unassigned["is_reserved"]
    groups = pd.concat(
        [
            assign_splits(unassigned[is_reserved], later_groups, _STRATA, seed),
            assign_splits(unassigned[~is_reserved], all_groups, _STRATA, seed),
        ]
    )
    assigned = members[["person_id"]].assign(study_group=groups)
    context.write_table(t.GROUPS.name, assigned.fillna({"study_group": "selection"}))
