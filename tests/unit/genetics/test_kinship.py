from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crcrisk.genetics.kinship import assign_family_ids, select_relatives_to_drop

PEOPLE = list("abcdefghi")


def is_vertex_cover(dropped, pairs):
    return all(first in dropped or second in dropped for first, second in pairs)


@given(st.lists(st.sampled_from(list(combinations(PEOPLE, 2))), unique=True, max_size=16))
def test_as_few_are_dropped_as_brute_force_finds(pairs):
    dropped = select_relatives_to_drop(pairs, seed=1)
    assert is_vertex_cover(dropped, pairs)
    assert not dropped or not any(
        is_vertex_cover(fewer, pairs) for fewer in combinations(PEOPLE, len(dropped) - 1)
    )
    assert select_relatives_to_drop([pair[::-1] for pair in reversed(pairs)], seed=1) == dropped


def test_a_component_too_large_to_solve_exactly_is_still_covered():
    pairs = [
        (str(a), str(b)) for a, b in np.random.default_rng(1).integers(0, 600, (1500, 2)) if a != b
    ]
    dropped = select_relatives_to_drop(pairs, seed=1)
    assert is_vertex_cover(dropped, pairs)
    assert len(dropped) < 0.66 * 600


def test_families_follow_chains():
    families = {}
    for row in assign_family_ids([("a", "b"), ("c", "b"), ("x", "y"), ("z", "z")]):
        families.setdefault(row["family_id"], set()).add(row["person_id"])
    assert list(families.values()) == [{"a", "b", "c"}, {"x", "y"}]
    assert assign_family_ids([]) == []
