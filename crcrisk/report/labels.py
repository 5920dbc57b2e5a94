"""Display names for the identifiers in result tables."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from crcrisk.disclosure.rows import Row, parse_subgroup
from crcrisk.report.formatting import capitalize_first, format_identifier, join_words

_DEFAULTS = {
    "variables": {
        "age": "Age, years",
        "bmi": "Body mass index, kg/m²",
        "townsend": "Deprivation index",
        **{f"pc{number}": f"Principal component {number}" for number in range(1, 41)},
    },
    "models": {
        "final": "Final model",
        "paper_method": "Paper's method",
        "everyone": "Investigate everyone",
        "gradient_boosting": "Gradient-boosted trees",
    },
    "splits": {"all": "Everyone", "train": "Training", "cross_validation": "Cross-validation"},
    "subgroups": {"all": "Everyone", "outcome=1": "Cases", "outcome=0": "Non-cases"},
    "levels": {
        "true": "yes",
        "false": "no",
        **{
            name: format_identifier(name).title()
            for name in ("european", "african", "south_asian", "east_asian", "admixed_american")
        },
    },
    "bases": {
        "youden": "Youden",
        "rule_sensitivity": "same sensitivity",
        "sensitivity_target": "higher sensitivity",
        "specificity_target": "higher specificity",
    },
}
_IDENTIFIER = re.compile(r"[a-z][a-z0-9_]*")


@dataclass(frozen=True)
class Labels:
    """`overrides` is the `[labels]` table of a study's spec: by kind, the label of each name."""

    overrides: Mapping[str, Mapping[str, str]]

    def get_label(self, kind: str, name: str) -> str:
        """Return the label of `name`. By default an identifier becomes words; other text stays."""
        for labels in (self.overrides, _DEFAULTS):
            if name in labels.get(kind, ()):
                return labels[kind][name]
        if not _IDENTIFIER.fullmatch(name):
            return name
        words = format_identifier(name)
        return words if kind in ("levels", "reasons", "bases") else capitalize_first(words)

    def format_variable(self, name: str) -> str:
        """Return the label of the variable or formula term `name`, without its unit."""
        if spline := re.fullmatch(r"rcs\((\w+), ?\d+\)", name):
            return self.format_variable(spline[1])
        label = self.get_label("variables", name)
        return label if label == name else label.partition(", ")[0]

    def join_variables(self, names: Iterable[str]) -> str:
        """List the variables `names` for use inside a sentence."""
        labels = (self.format_variable(name) for name in names if name)
        return join_words(map(lower_first, labels)) or "no predictor"

    def format_term(self, row: Row) -> str:
        """Describe the coefficient `row`, as in `Sex: male v female` or `Age, per year`."""
        term, variable, unit = row["term"], row["variable"], row.get("unit") or ""
        if variable and re.fullmatch(rf"{re.escape(variable)}'+", term):
            return f"{self.format_variable(variable)}, spline term {len(term) - len(variable)}"
        if not variable or not (term == variable or term.startswith(f"{variable}=")):
            return self.get_label("variables", term)
        label = self.format_variable(variable)
        if term != variable:
            level = self.get_label("levels", term.removeprefix(f"{variable}="))
            reference = self.get_label("levels", unit.removeprefix("against "))
            return f"{label}: {level}" + f" v {reference}" * bool(unit)
        measure = self.get_label("variables", variable).removeprefix(label).removeprefix(", ")
        if unit == "per unit" and measure:
            return f"{label}, per {measure.removesuffix('s')}"
        return f"{label}, {unit}" if unit.startswith("per") else label

    def format_subgroup(self, subgroup: str) -> str:
        """Describe `subgroup` by the levels of its conditions."""
        label, conditions = self.get_label("subgroups", subgroup), parse_subgroup(subgroup)
        if label != subgroup or not conditions:
            return label
        # A bare number, such as that of a quintile, needs the name of its variable.
        levels = (
            f"{self.format_variable(name)} {level}"
            if re.fullmatch(r"\d(-\d)?", level)
            else self.get_label("levels", level)
            for name, level in conditions.items()
        )
        return capitalize_first(", ".join(levels))


def lower_first(label: str) -> str:
    """Lower the first letter of `label`, unless it begins an abbreviation."""
    return label[0].lower() + label[1:] if label[1:2].islower() else label
