"""Group relatives into families, and find a largest set of unrelated people."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crcrisk.engine.model.digest import compute_digest

# The boundary between second- and third-degree relatives (Manichaikul et al. 2010).
SECOND_DEGREE = 0.0884
# A larger connected component is first reduced by dropping its members of highest degree.
_MAX_EXACT_COMPONENT_SIZE = 150

Relatives = dict[str, set[str]]


def assign_family_ids(pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    """Return `person_id` and `family_id` for the connected components of `pairs`."""
    relatives = _build_adjacency(pair for pair in pairs if pair[0] != pair[1])
    return [
        {"person_id": person, "family_id": family_id}
        for family in _find_components(relatives)
        for family_id in [f"family-{compute_digest(min(family))}"]
        for person in family
    ]


def select_relatives_to_drop(pairs: Iterable[tuple[str, str]], seed: int) -> set[str]:
    """Return a minimum set of people that covers `pairs`. A hash of `seed` and id breaks ties."""
    relatives = _build_adjacency(pairs)
    rank = {person: hashlib.sha256(f"{seed}:{person}".encode()).digest() for person in relatives}
    dropped_ids: set[str] = set()

    def drop_people(people: Iterable[str]) -> set[str]:
        """Remove `people` from the graph, and return their relatives."""
        affected = set()
        for person in list(people):
            dropped_ids.add(person)
            for relative in relatives.pop(person):
                relatives[relative].discard(person)
                affected.add(relative)
        return affected

    pending = set(relatives)
    while relatives:
        while pending:
            batch, pending = sorted(pending, key=rank.__getitem__), set()
            for person in batch:
                # If a person's relatives form a clique, some minimum cover retains the person.
                if person in relatives and _is_clique(relatives[person], relatives):
                    pending |= drop_people(relatives[person])
                    del relatives[person]
        for family in _find_components(relatives):
            members = sorted(family, key=rank.__getitem__)
            if len(members) <= _MAX_EXACT_COMPONENT_SIZE:
                pending |= drop_people(_find_minimum_vertex_cover(members, relatives))
            else:
                members.sort(key=lambda person: -len(relatives[person]))
                pending |= drop_people(members[: len(members) // _MAX_EXACT_COMPONENT_SIZE])
    return dropped_ids


def _build_adjacency(pairs: Iterable[tuple[str, str]]) -> Relatives:
    relatives: Relatives = defaultdict(set)
    for first, second in pairs:
        relatives[first].add(second)
        relatives[second].add(first)
    return dict(relatives)


def _is_clique(people: set[str], relatives: Relatives) -> bool:
    return all(len(people & relatives[person]) == len(people) - 1 for person in people)


def _find_components(relatives: Relatives) -> list[list[str]]:
    indices = {person: index for index, person in enumerate(relatives)}
    edges = [(indices[person], indices[other]) for person in indices for other in relatives[person]]
    coordinates = tuple(np.array(edges, np.intp).reshape(-1, 2).T)
    graph = coo_array((np.ones(len(edges)), coordinates), shape=(len(indices), len(indices)))
    component_count, labels = connected_components(graph, directed=False)
    components: list[list[str]] = [[] for _ in range(component_count)]
    for person, label in zip(indices, labels, strict=True):
        components[label].append(person)
    return components


def _find_minimum_vertex_cover(members: list[str], relatives: Relatives) -> list[str]:
    from scipy.optimize import Bounds, LinearConstraint, milp

    index_by_id = {person: index for index, person in enumerate(members)}
    pairs = sorted((index_by_id[a], index_by_id[b]) for a in members for b in relatives[a] if a < b)
    in_pair = np.zeros((len(pairs), len(members)))
    np.put_along_axis(in_pair, np.array(pairs), 1, axis=1)
    ones = np.ones(len(members))
    solution = milp(
        ones, constraints=LinearConstraint(in_pair, lb=1), integrality=ones, bounds=Bounds(0, 1)
    )
    return [
        person for person, is_dropped in zip(members, solution.x, strict=True) if is_dropped > 0.5
    ]
