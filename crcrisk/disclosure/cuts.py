"""Cut-points of a ranking of people, spaced so that no slice between two of them is small."""

from collections.abc import Callable, Sequence

from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.disclosure.rows import Row, Rows


class Cuts:
    """The disclosed cuts of one ranking.

    A cut is the number of people above a cut-point in each class, such as cases and controls.
    `totals` has the size of each class.
    """

    def __init__(self, policy: DisclosurePolicy, *totals: float) -> None:
        self._policy, self._totals = policy, totals
        self._disclosed: list[set[float]] = [{0, total} for total in totals]

    def add_cut(self, *counts: float) -> bool:
        """Record the cut at `counts` and return True, unless it would leave a small slice."""
        if not all(self._is_spaced(index, count) for index, count in enumerate(counts)):
            return False
        for disclosed, count in zip(self._disclosed, counts, strict=True):
            disclosed.add(count)
        return True

    def add_class_cut(self, class_index: int, count: float) -> bool:
        """Like `add_cut`, for the class at `class_index` alone."""
        if is_spaced := self._is_spaced(class_index, count):
            self._disclosed[class_index].add(count)
        return is_spaced

    def merge_rows(self, rows: Rows, get_sizes: Callable[[Row], Sequence[int]]) -> list[Rows]:
        """Merge adjacent `rows` until no group is small or empty in the first class."""
        if not rows or self._policy.is_small(*self._totals):
            return []
        groups: list[Rows] = [[]]
        cumulative, previous_cut = [0] * len(self._totals), 0
        for row in rows:
            groups[-1].append(row)
            cumulative = [sum(pair) for pair in zip(cumulative, get_sizes(row), strict=True)]
            if previous_cut < cumulative[0] < self._totals[0] and self.add_cut(*cumulative):
                groups.append([])
                previous_cut = cumulative[0]
        return groups

    def _is_spaced(self, class_index: int, count: float) -> bool:
        return not self._policy.is_small(
            *(abs(count - cut) for cut in self._disclosed[class_index])
        )


class Rankings:
    """The disclosed cuts of each model's ranking.

    Thresholds, ROC points and calibration groups cut the same ranking. If rounding does not mask
    the slices between the cuts of two tables, the tables share one `Cuts`.
    """

    def __init__(self, policy: DisclosurePolicy) -> None:
        self._policy = policy
        self._cuts: dict[tuple[object, ...], Cuts] = {}

    def get_cuts(self, table: str, row: Row, cases: float, controls: float) -> Cuts:
        """Return the cuts of the ranking that `row` of `table` describes."""
        # The class sizes identify a population, since two subgroups may be the same people.
        scope = table if self._policy.masks_differences else None
        key = (scope, row["model"], row["split"], cases, controls)
        return self._cuts.setdefault(key, Cuts(self._policy, cases, controls))
