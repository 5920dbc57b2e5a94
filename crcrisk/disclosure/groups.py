"""Primary and secondary suppression of a study's splits and subgroups.

A small subgroup could be derived by subtracting its siblings from their parent. A second subgroup
therefore loses its counts, and the calibration measures that depend on them.
"""

from collections import defaultdict

from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.disclosure.rows import Row, Rows, group_rows, parse_subgroup

# The subgroups that each rule can classify overlap, whereas other conditions form partitions.
CLASSIFIED_BY = "classified_by"
_FULL_COHORT_SPLITS = {"all", "centre_left_out"}
type GroupSize = tuple[int, int]
"""The numbers of people and of events."""


class Groups:
    """The suppressed splits and subgroups, given a study's `metrics` and `characteristics`."""

    def __init__(self, metrics: Rows, characteristics: Rows, policy: DisclosurePolicy) -> None:
        self._policy = policy
        self._sizes: defaultdict[str, dict[str, GroupSize]] = defaultdict(dict)
        for row in sorted(metrics, key=get_group_size):
            self._sizes[row["subgroup"]][row["split"]] = get_group_size(row)
        splits = self._sizes["all"]
        # Without metrics, no split's outcomes are disclosed, so none can be subtracted.
        for split, cells in group_rows(characteristics if metrics else (), "split").items():
            sizes = {row["subgroup"]: row["n"] for row in cells}
            splits.setdefault(split, (sizes["all"], sizes["outcome=1"]))
        self._suppressed_splits = {
            split for split, size in splits.items() if policy.is_small_group(*size)
        }
        if self._suppressed_splits:
            self._suppressed_splits |= _FULL_COHORT_SPLITS
        if policy.is_small(*(n for n, _ in splits.values())):
            self._suppressed_splits |= set(splits)
        self._suppressed = set(filter(self._is_small_subgroup, self._sizes.keys() - {"all"}))
        self._suppress_near_duplicates()
        partitions = self._list_partitions()
        while label := next(filter(None, (self._find_secondary(*p) for p in partitions)), None):
            self._suppressed.add(label)

    def is_split_suppressed(self, split: str) -> bool:
        """Return whether everything about the outcome in `split` is redacted."""
        return split in self._suppressed_splits

    def is_subgroup_suppressed(self, subgroup: str) -> bool:
        """Return whether the size of `subgroup` is redacted."""
        return subgroup in self._suppressed

    def is_near_duplicate(self, row: Row) -> bool:
        """Return whether `row` describes all but a small number of the people of its subgroup."""
        size = self._sizes[row.get("subgroup", "all")].get(row["split"])
        return size is not None and self.has_small_difference(size, get_group_size(row))

    def has_small_difference(self, first: GroupSize, second: GroupSize) -> bool:
        """Return whether the difference between `first` and `second` is a small group."""
        return self._policy.is_small_group(abs(first[0] - second[0]), abs(first[1] - second[1]))

    def _is_small_subgroup(self, label: str) -> bool:
        total = self._sizes[label].get("all")
        return any(
            self._policy.is_small_group(*size) or (total and self.has_small_difference(total, size))
            for size in self._sizes[label].values()
        )

    def _suppress_near_duplicates(self) -> None:
        disclosed = [self._sizes["all"]]
        for label, sizes in sorted(self._sizes.items()):
            if CLASSIFIED_BY not in parse_subgroup(label):
                continue
            if any(
                self.has_small_difference(sizes[split], other[split])
                for other in disclosed
                for split in sizes.keys() & other.keys()
            ):
                self._suppressed.add(label)
            else:
                disclosed.append(sizes)

    def _list_partitions(self) -> list[tuple[str, list[str]]]:
        """Return each parent group with the subgroups into which one more condition divides it."""
        partitions: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for label in sorted(self._sizes):
            conditions = parse_subgroup(label)
            for name in sorted(conditions.keys() - {CLASSIFIED_BY}):
                others = (f"{key}={value}" for key, value in conditions.items() if key != name)
                partitions[", ".join(others) or "all", name].append(label)
        return [(parent, children) for (parent, _), children in partitions.items()]

    def _find_secondary(self, parent: str, children: list[str]) -> str | None:
        """Return a group to suppress if subtracting `children` from `parent` is disclosive."""
        disclosed = [label for label in children if label not in self._suppressed]
        suppressed_count = len(children) - len(disclosed) + (parent in self._suppressed)
        if suppressed_count != 1 and not self._has_small_remainder(parent, disclosed):
            return None
        if disclosed:
            return min(disclosed, key=lambda label: max(e for _, e in self._sizes[label].values()))
        return None if parent == "all" or parent in self._suppressed else parent

    def _has_small_remainder(self, parent: str, children: list[str]) -> bool:
        if parent in self._suppressed:
            return False
        for split, (n, events) in self._sizes[parent].items():
            parts = [self._sizes[label][split] for label in children if split in self._sizes[label]]
            remainder = n - sum(n for n, _ in parts), events - sum(events for _, events in parts)
            if parts and self._policy.is_small_group(*remainder):
                return True
        return False


def get_group_size(row: Row) -> GroupSize:
    """Return the `n` and `events` of `row`, with 0 for null."""
    return row["n"] or 0, row["events"] or 0
