"""The rule for model files, which keep every digit of their coefficients."""

import json
import math
from typing import Any

from crcrisk.disclosure.policy import SIGNIFICANT_DIGITS, DisclosurePolicy, round_significant
from crcrisk.disclosure.rows import REDACTED, Rows, filter_rows, group_rows, is_number, redact_cells
from crcrisk.studies.modelling.terms import UNKNOWN

# The `usual_range` of an input excludes one person in this many at each end.
_PEOPLE_PER_OUTLIER = 100


def redact_models(
    rows: Rows, disclosed_terms: Rows, policy: DisclosurePolicy, *, suppress: bool
) -> Rows:
    """Round the files of `rows`. Redact one that has a redacted term, or all if `suppress`."""
    disclosed = []
    for row in rows:
        terms = filter_rows(disclosed_terms, model=row["model"])
        # A model without terms is external, and its inputs do not describe this cohort.
        if row["json"] and terms:
            row = row | {"json": _redact_file(json.loads(row["json"]), terms, policy)}
        disclosed.append(redact_cells(row, ["json"] * suppress))
    return disclosed


def _redact_file(model: dict[str, Any], terms: Rows, policy: DisclosurePolicy) -> str:
    inputs = {model_input["name"]: model_input for model_input in model["inputs"]}
    equations = (model, *model.get("other_outcomes", ()))
    indicators = {
        f"{t['input']}={UNKNOWN}": t["input"] for t in model["terms"] if t.get("is_missing")
    }
    redacted = {row["term"].partition(":")[0] for row in filter_rows(terms, estimate=REDACTED)}
    if redacted - indicators.keys() or _has_sparse_baseline(model, terms[0]["events"], policy):
        return REDACTED
    # Without its indicator, a missing input must give no risk instead of a wrong one.
    for name in sorted(map(indicators.__getitem__, redacted)):
        inputs[name].pop("if_missing", None)
        note = f"Disclosure control removed the terms for a missing {name}, which gives no risk."
        model["description"] = f"{model.get('description', '')} {note}".strip()
        for equation in equations:
            removed = filter_rows(equation.get("terms", ()), input=name, is_missing=True)
            equation["terms"] = [term for term in equation.get("terms", ()) if term not in removed]
    for equation in equations:
        _round_terms(equation, inputs)
    for model_input in inputs.values():
        _round_input(model_input, terms[0]["n"], policy)
    return json.dumps(model, indent=2, ensure_ascii=False) + "\n"


def _has_sparse_baseline(model: dict[str, Any], events: Any, policy: DisclosurePolicy) -> bool:
    """Return whether the steps of the baseline hazard average a small number of `events`."""
    tables = group_rows(model.get("baseline_hazards", ()), "horizon").values()
    step_count = max(
        (sum(len(table["hazards"]) for table in strata) for strata in tables), default=0
    )
    return bool(step_count) and (not is_number(events) or policy.is_small(events / step_count))


def _round_terms(equation: dict[str, Any], inputs: dict[str, Any]) -> None:
    """Round the means, SDs and knots of `equation`. Linear terms are compensated exactly."""
    for term in equation.get("terms", ()):
        for factor in (term, *term.get("times", ())):
            model_input, power = inputs[factor["input"]], factor.get("power", 1)
            if "knots" in factor:
                knots = [_round_mean(knot, model_input) for knot in factor["knots"]]
                factor["knots"] = knots if len(set(knots)) == len(knots) else factor["knots"]
            # The centre of a logarithm or a root is an offset that the formula states.
            elif "centre" in factor and power >= 1 and not factor.get("log_power"):
                centre = _round_mean(factor["centre"], model_input)
                if power == 1 and "times" not in term:
                    shift = (
                        term["coefficient"] * (centre - factor["centre"]) / factor.get("scale", 1)
                    )
                    equation["intercept"] = equation.get("intercept", 0) + shift
                factor["centre"] = centre
            if "scale" in factor:
                term["coefficient"] *= (
                    round_significant(factor["scale"]) / factor["scale"]
                ) ** power
                factor["scale"] = round_significant(factor["scale"])


def _round_input(model_input: dict[str, Any], n: Any, policy: DisclosurePolicy) -> None:
    def round_proportion(proportion: float) -> float:
        if not is_number(n):
            return round(proportion, 2)
        return round_significant(policy.round_proportion(proportion, n))

    fill = model_input.get("if_missing")
    if isinstance(fill, dict):
        model_input["if_missing"] = {level: round_proportion(x) for level, x in fill.items()}
    elif fill is not None:
        is_flag = model_input["kind"] == "flag"
        model_input["if_missing"] = (
            round_proportion(fill) if is_flag else _round_mean(fill, model_input)
        )
    if not is_number(n) or policy.is_small(n / _PEOPLE_PER_OUTLIER):
        model_input.pop("usual_range", None)


def _round_mean(mean: float, model_input: dict[str, Any]) -> float:
    """Round `mean`, whose digits would determine its denominator, relative to the input's range."""
    low, high = model_input.get("usual_range", (0, 0))
    if high > low:
        return round(mean, SIGNIFICANT_DIGITS - math.ceil(math.log10(high - low)))
    return round_significant(mean)
