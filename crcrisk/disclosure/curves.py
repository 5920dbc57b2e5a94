"""Rules for curves and histograms, whose adjacent groups are merged until none is small."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from crcrisk.disclosure.cuts import Cuts, Rankings
from crcrisk.disclosure.groups import Groups
from crcrisk.disclosure.policy import DisclosurePolicy, round_floats
from crcrisk.disclosure.rows import Row, Rows, group_rows, is_number
from crcrisk.disclosure.thresholds import adjust_net_benefit, read_cells
from crcrisk.stats.accuracy import ConfusionMatrix, reweight_proportion
from crcrisk.stats.inference import estimate_proportion

_KEY_COLUMNS = ("study", "model", "split", "subgroup", "horizon")
_NET_BENEFIT_COLUMNS = ("net_benefit", "net_benefit_lower", "net_benefit_upper")


@dataclass(frozen=True)
class Curves:
    """Redacts the curves of one study."""

    rankings: Rankings
    groups: Groups
    policy: DisclosurePolicy

    def redact_calibration(self, rows: Rows) -> Iterator[Row]:
        for deciles in self._list_curves(rows):
            cases, n = (sum(row[name] for row in deciles) for name in ("events", "n"))
            cuts = self.rankings.get_cuts("calibration", deciles[0], cases, n - cases)
            weight = _solve_calibration_weight(deciles)
            descending = sorted(deciles, key=lambda row: -row["risk_group"])
            merged = cuts.merge_rows(descending, get_class_sizes)
            for number, members in enumerate(reversed(merged), start=1):
                yield round_floats(
                    self._merge_risk_groups(members, weight) | {"risk_group": number}
                )

    def redact_roc(self, rows: Rows) -> Iterator[Row]:
        for points in self._list_curves(rows):
            disclosed_cases = {0}
            for row in sorted(points, key=lambda row: -row["threshold"]):
                is_new = row["tp"] not in disclosed_cases and row["fn"] + row["tn"]
                if is_new and (cells := self._round_point("roc", row)):
                    disclosed_cases.add(row["tp"])
                    rates = {}
                    for name in ("sensitivity", "specificity"):
                        after, before = (
                            getattr(x, name).estimate for x in (cells, read_cells(row))
                        )
                        # With a horizon the rates are weighted for censoring.
                        weighting = (row[name] or 0) - before if row.get("horizon") else 0
                        rates[name] = min(max(after + weighting, 0.0), 1.0)
                    yield round_floats(_build_point(row, cells) | rates)

    def redact_decision_curves(self, rows: Rows) -> Iterator[Row]:
        populations = group_rows(rows, "split", "subgroup")
        weights = {key: _solve_decision_weight(points) for key, points in populations.items()}
        for points in self._list_curves(rows):
            for row in sorted(points, key=lambda row: row["threshold"]):
                if cells := self._round_point("decision_curves", row):
                    threshold, weight = row["threshold"], weights[row["split"], row["subgroup"]]
                    moved = adjust_net_benefit(row, cells, weight)
                    values = {name: moved[name] for name in _NET_BENEFIT_COLUMNS if name in row}
                    after, before = (
                        1000 * x.compute_net_avoided(threshold, weight)
                        for x in (cells, read_cells(row))
                    )
                    weighting = (row["avoided_per_1000"] or 0) - before if row.get("horizon") else 0
                    values["avoided_per_1000"] = float(after + weighting)
                    yield round_floats(_build_point(row, cells) | values)

    def redact_distributions(self, rows: Rows) -> Iterator[Row]:
        for bins in self._list_curves(rows):
            if self.groups.is_subgroup_suppressed(bins[0]["subgroup"]):
                continue
            n = sum(row["count"] for row in bins)
            ordered = sorted(bins, key=lambda row: row["bin"])
            merged = Cuts(self.policy, n).merge_rows(ordered, lambda row: [row["count"]])
            for number, members in enumerate(merged, start=1):
                yield members[0] | {
                    "bin": number,
                    "bin_to": members[-1]["bin_to"],
                    "count": self.policy.round_count(sum(row["count"] for row in members)),
                    "n": self.policy.round_count(n),
                }

    def _list_curves(self, rows: Rows) -> Iterator[Rows]:
        for (_, split, subgroup), curve in group_rows(rows, "model", "split", "subgroup").items():
            is_suppressed = self.groups.is_subgroup_suppressed(subgroup)
            reveals_size = is_suppressed and not self.policy.masks_differences
            if not (self.groups.is_split_suppressed(split) or reveals_size):
                yield curve

    def _round_point(self, table: str, row: Row) -> ConfusionMatrix | None:
        """Round the positives of `row`, and derive the negatives from the rounded totals."""
        cases, controls = row["tp"] + row["fn"], row["fp"] + row["tn"]
        if not self.rankings.get_cuts(table, row, cases, controls).add_cut(row["tp"], row["fp"]):
            return None
        tp, fp, cases, controls = map(
            self.policy.round_count, (row["tp"], row["fp"], cases, controls)
        )
        return ConfusionMatrix(tp, fp, cases - tp, controls - fp)

    def _merge_risk_groups(self, members: Rows, control_weight: float) -> Row:
        exact_n, exact_events = (sum(row[name] for row in members) for name in ("n", "events"))
        n, events = map(self.policy.round_count, (exact_n, exact_events))
        weights = [row["events"] + control_weight * (row["n"] - row["events"]) for row in members]
        observed = reweight_proportion(estimate_proportion(events, n), control_weight)
        factor = compute_censoring_factor(members, "observed") if members[0].get("horizon") else 1
        columns = ("observed", "observed_lower", "observed_upper")
        return members[0] | {
            "n": n,
            "events": events,
            "expected": float(sum(row["expected"] for row in members)),
            "predicted": statistics.fmean([row["predicted"] for row in members], weights),
            **{
                name: min(factor * float(x), 1.0) for name, x in zip(columns, observed, strict=True)
            },
        }


def get_class_sizes(row: Row) -> tuple[int, int]:
    """Return the numbers of cases and non-cases of `row`."""
    return row["events"], row["n"] - row["events"]


def compute_censoring_factor(rows: Rows, column: str) -> float:
    """Return the events that the risks in `column` imply, over the events that were observed."""
    events = sum(row["events"] for row in rows)
    return sum((row[column] or 0) * row["n"] for row in rows) / events if events else 1.0


def _build_point(row: Row, cells: ConfusionMatrix) -> Row:
    keys = {name: row[name] for name in (*_KEY_COLUMNS, "threshold") if name in row}
    totals = {"cases": cells.tp + cells.fn, "controls": cells.fp + cells.tn}
    return keys | {"tp": cells.tp, "fp": cells.fp} | totals


def _solve_calibration_weight(deciles: Rows) -> float:
    """Return the sampling weight of a control, solved from the exact observed risks."""
    for row in deciles:
        cases, controls = get_class_sizes(row)
        if cases and controls and is_number(row["observed"]) and not row.get("horizon"):
            return float(cases * (1 / row["observed"] - 1) / controls)
    return 1.0


def _solve_decision_weight(points: Rows) -> float:
    """Return the same weight, solved from net benefit. The median ignores points of 0 over 0."""
    weights = []
    for row in (row for row in points if not row.get("horizon")):
        benefit, odds = row["net_benefit"] or 0, row["threshold"] / (1 - row["threshold"])
        if divisor := row["fp"] * odds + benefit * (row["fp"] + row["tn"]):
            weights.append((row["tp"] - benefit * (row["tp"] + row["fn"])) / divisor)
    return float(statistics.median(weights or [1]))
