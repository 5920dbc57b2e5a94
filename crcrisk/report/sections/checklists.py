"""TRIPOD+AI and the polygenic score reporting standard, answered only from what was estimated.

The items are those of Collins and others (BMJ 2024;385:e078378) and of Wand and others (Nature
2021;591:211), under short names of our own.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from crcrisk.disclosure.groups import CLASSIFIED_BY
from crcrisk.disclosure.rows import REDACTED, find_row, group_rows, is_number, parse_subgroup
from crcrisk.report import formatting as fmt
from crcrisk.report.blocks import Block, Figure, Table
from crcrisk.report.data import ReportData
from crcrisk.report.sections.models import describe_method
from crcrisk.report.sections.summary import describe_outcome, find_minimum_sample_size
from crcrisk.report.study import Study
from crcrisk.studies.results import FINAL

_OPEN = "Open: for the author."
_NOT_ESTIMATED = "not estimated in this run"
_MISSING_VALUE_METHODS = {
    "indicator": "a training-row mean, with an indicator of missingness where it can be estimated",
    "mean": "a training-row mean, or a level of their own",
    "multiple_imputation": "multiple imputation, pooled by Rubin's rules",
}
_VALIDATIONS = {
    "holdout": "one split by a seeded hash of the id; the model is frozen for the test rows",
    "cross_validation": "fitted on everyone; the whole procedure is repeated in each fold of a "
    "cross-validation",
}
type BlocksByChapter = Mapping[str, Sequence[Block]]


@dataclass(frozen=True)
class _Answers:
    studies: Sequence[Study]
    blocks: Sequence[Block]

    def format_references(self, *names: str) -> str:
        """Return the numbers of the tables and figures that have one of `names`."""
        parts = []
        for kind in (Table, Figure):
            numbers = [
                str(b.number) for b in self.blocks if isinstance(b, kind) and b.name in names
            ]
            if numbers:
                parts.append(f"{kind.__name__}{'s' * (len(numbers) > 1)} {fmt.join_words(numbers)}")
        return fmt.capitalize_first("; ".join(parts) or _NOT_ESTIMATED) + "."

    def describe_studies(self, describe: Callable[[Study], str]) -> str:
        """Return the answer of `describe` for each study, once if they are all the same."""
        answers = {study.name: describe(study) or _NOT_ESTIMATED for study in self.studies}
        if len(set(answers.values())) == 1:
            return fmt.capitalize_first(answers[self.studies[0].name]) + "."
        return "\n".join(f"`{name}`: {text}." for name, text in answers.items())


def build_tripod(
    data: ReportData, studies: Sequence[Study], blocks: BlocksByChapter
) -> Iterator[Block]:
    answers = _Answers(studies, [block for chapter in blocks.values() for block in chapter])
    cite, each = answers.format_references, answers.describe_studies
    inputs = ", ".join(row["input"] for row in data.inputs if row["files"]) or "one table"
    source = "Simulated data" if data.is_simulated else "Records"
    items = [
        ("1-4", "Title, abstract, background, objectives", _OPEN),
        ("5a", "Data sources", f"{source}: {inputs}.\nOpen: why these."),
        ("5b", "Dates", f"{each(_describe_periods)}\nOpen: the dates of recruitment."),
        ("6a", "Setting", f"{each(lambda s: s.info['population_label'])}\nOpen: the centres."),
        ("6b", "Eligibility", cite("flow")),
        ("6c", "Treatments", _OPEN),
        ("7", "Data preparation", cite("loading", "warnings")),
        ("8a", "Outcome", each(describe_outcome)),
        ("8b, 8c", "Outcome assessors and blinding", _OPEN),
        (
            "9a",
            "Choice of candidates",
            f"{cite('screening', 'library', 'equation')}\nOpen: why these.",
        ),
        ("9b", "Predictors", cite("characteristics", "code_lists")),
        ("9c", "Predictor assessors", _OPEN),
        ("10", "Sample size", f"{each(_describe_sample_size)}\nOpen: how the size was reached."),
        (
            "11",
            "Missing data",
            f"{each(_describe_missing)}\n{cite('missing_values', 'characteristics')}",
        ),
        ("12a", "Partitions", each(_describe_validation)),
        ("12b", "Handling of predictors", cite("equation", "partial_effects")),
        ("12c", "Model building", each(_describe_fit)),
        ("12d, 23b", "Clusters", cite("centres_auc", "centres_observed_expected")),
        ("12e", "Measures", each(_list_measures)),
        ("12f, 24", "Updating", cite("external_models")),
        ("12g", "How predictions were computed", each(_describe_model_file)),
        ("13", "Class imbalance", "crcrisk does not resample or reweight the classes."),
        ("14", "Fairness", f"{each(_list_subgroups)}\nOpen: what the differences mean."),
        ("15", "Output and thresholds", cite("thresholds", "net_benefit")),
        ("16", "Training and evaluation data", "Open: how the intended setting differs."),
        ("17-19", "Ethics, funding, interests, protocol, registration, data, involvement", _OPEN),
        (
            "18f",
            "Code",
            f"crcrisk {data.provenance['crcrisk version']}.\nOpen: your settings and SQL.",
        ),
        ("20a", "Flow of participants", cite("flow")),
        ("20b, 20c", "Characteristics", cite("characteristics")),
        ("21", "People and events", each(_describe_size)),
        ("22", "The full model", f"{each(_describe_model_file)}\n{cite('equation')}"),
        (
            "23a",
            "Performance",
            cite("performance", "calibration", "subgroups", "subgroup_calibration"),
        ),
        ("25, 26", "Interpretation and limitations", _OPEN),
        ("27a-c", "Poor input in use, users' expertise, next steps", _OPEN),
    ]
    note = "Items from Collins and others, BMJ 2024;385:e078378."
    yield Table(
        "tripod", "TRIPOD+AI", ["Item", "Topic", "From this run"], items, note, text_columns=3
    )


def build_prs_rs(
    data: ReportData, studies: Sequence[Study], blocks: BlocksByChapter
) -> Iterator[Block]:
    scored = [s for s in studies if s.select_rows("distributions") or s.get_table("library_flow")]
    if not scored:
        return
    others = {study.name for study in studies} - {study.name for study in scored}
    answers = _Answers(
        scored, [b for name, chapter in blocks.items() if name not in others for b in chapter]
    )
    cite, each = answers.format_references, answers.describe_studies
    names = [row["pgs_id"] or row["score"] for row in data.tables.get("genetics.matching", [])]
    scores = fmt.join_words(names) if len(names) < 5 else f"{len(names):,} scoring files"
    items = [
        ("Purpose and intended use", _OPEN),
        ("Recruitment", f"{cite('flow')}\nOpen: how people were recruited."),
        ("Demographics and non-genetic variables", cite("characteristics")),
        ("Ancestry", "Open: how it was assigned."),
        ("Genetic data", f"{cite('matching')}\nOpen: genotyping, imputation and quality control."),
        ("Outcome", each(describe_outcome)),
        ("Missing data", cite("characteristics", "matching")),
        ("Scores", f"{scores or 'A precomputed score'}.\nOpen: how the weights were derived."),
        ("Model type and fitting", each(_describe_fit)),
        ("Score distribution", cite("score_distribution", "score_groups")),
        ("Effect per SD", cite("odds_ratios", "score_odds_ratios", "screening")),
        ("Discrimination", cite("auc", "auc_differences", "adjusted_auc_differences", "roc")),
        ("Calibration", cite("calibration")),
        ("Subgroups", each(_list_subgroups)),
        ("Interpretation, limitations and generalisability", _OPEN),
    ]
    note = "Items from Wand and others, Nature 2021;591:211."
    yield Table("prs_rs", "PRS-RS", ["Topic", "From this run"], items, note, text_columns=2)


def _describe_periods(study: Study) -> str:
    subgroups = group_rows(study.select_rows("metrics", split="test"), "subgroup")
    periods = sorted({parse_subgroup(label).get("period", "") for label in subgroups} - {""})
    return f"the periods {fmt.join_words(periods)}, and any too small to name" * bool(periods)


def _describe_sample_size(study: Study) -> str:
    minimum = find_minimum_sample_size(study)
    if not (minimum and is_number(minimum["estimate"])):
        return ""
    n, required = map(fmt.format_count, (minimum["n"], minimum["estimate"]))
    return f"{n} training rows, against Riley's minimum of {required}"


def _describe_missing(study: Study) -> str:
    model = find_row(study.select_rows("models"), model=FINAL)
    return _MISSING_VALUE_METHODS.get(model.get("missing_values") or "mean", "") if model else ""


def _describe_validation(study: Study) -> str:
    return _VALIDATIONS[study.info.get("validation") or "holdout"] * bool(study.find_metric("auc"))


def _describe_fit(study: Study) -> str:
    if not study.select_rows("models", model=FINAL):
        return "no model was fitted"
    return describe_method(study, FINAL) or f"a regression on {study.format_predictors()}"


def _describe_model_file(study: Study) -> str:
    model = find_row(study.select_rows("models"), model=FINAL)
    if model is None or model["json"] is None:
        return "there is no model file"
    return "a model file for `crcrisk predict`" + ", withheld from exports" * bool(
        model["json"] == REDACTED
    )


def _list_measures(study: Study) -> str:
    keys = {"model": FINAL, "split": "test", "subgroup": "all"}
    sources = {
        "AUC": (study.select_rows("metrics", **keys, metric="auc"), "estimate"),
        "calibration": (
            study.select_rows("metrics", **keys, metric="calibration_slope"),
            "estimate",
        ),
        "Brier score": (study.select_rows("metrics", **keys, metric="brier"), "estimate"),
        "accuracy at thresholds": (study.select_rows("thresholds", **keys), "sensitivity"),
        "net benefit": (study.select_rows("decision_curves", **keys), "net_benefit"),
    }
    return fmt.join_words(
        name
        for name, (rows, column) in sources.items()
        if any(is_number(row[column]) for row in rows)
    )


def _list_subgroups(study: Study) -> str:
    rows = study.select_rows("metrics", model=FINAL, split="test", metric="auc")
    conditions = (parse_subgroup(row["subgroup"]) for row in rows if is_number(row["estimate"]))
    names = sorted({name for parts in conditions for name in parts} - {CLASSIFIED_BY})
    return f"performance by {study.labels.join_variables(names)}" * bool(names)


def _describe_size(study: Study) -> str:
    size, tested = study.get_cohort_size(), study.find_metric("auc")
    text = f"{fmt.format_count(size['events'])} cases among {fmt.format_count(size['n'])} people"
    return text + (f"; held out {fmt.format_size(tested)}" if tested else "")
