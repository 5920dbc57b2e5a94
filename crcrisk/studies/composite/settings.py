"""The `[multiscore]` section of `crcrisk.toml`, and its `settings.*` tables."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from crcrisk.config import ConfigModel, Paths
from crcrisk.engine.model.node import Node
from crcrisk.engine.model.settings_tables import (
    build_list_node,
    build_section_node,
    build_settings_node,
    derive_scalar_columns,
)
from crcrisk.engine.model.table import Column, Table
from crcrisk.sources.schema import PRINCIPAL_COMPONENT_COUNT
from crcrisk.stats.defaults import ALPHAS, FOLDS, Estimator

# The PGS Catalog's ids for these traits. EFO_0005842 occurs in the headers of older files.
COLORECTAL_TRAITS = ("MONDO_0005575", "EFO_0005842", "EFO_1001950", "EFO_1001951")
BROADER_TRAITS = ("EFO_1000657", "MONDO_0002423", "EFO_1000218")
RULES_TABLE = "settings.multiscore"

Fraction = Annotated[float, Field(gt=0, lt=1)]


class SelectionSettings(ConfigModel):
    """The settings that affect the composite."""

    alphas: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field(default=ALPHAS, min_length=1)
    """The mixing values to try: 0 is ridge, 1 is lasso, and values between are elastic nets."""
    folds: int = Field(default=FOLDS, ge=2, le=50)
    """The number of cross-validation folds in the selection group."""
    principal_components: int = Field(default=0, ge=0, le=PRINCIPAL_COMPONENT_COUNT)
    """The number of principal components to adjust for, besides age, sex and platform."""
    estimator: Estimator = "B"
    """The estimator of the adjusted AUC, "A" to "E". The paper most likely used "A"."""
    min_training_cases: int = Field(default=10, ge=2)
    """No model is fitted on fewer cases or controls."""

    @property
    def confounders(self) -> list[str]:
        components = [f"pc{index + 1}" for index in range(self.principal_components)]
        return ["age", "sex", "platform", *components]


class ModelSettings(SelectionSettings):
    """The selection and validation of the composite."""

    resamples: int = Field(default=1000, ge=20)
    """The number of paired bootstrap resamples of the validation group."""
    optimism_resamples: int = Field(default=100, ge=0)
    """Bootstrap resamples of the estimation group, each refitting `final`; 0 disables them."""
    sampling: Literal["cohort", "case_control"] | None = None
    """How the estimation and validation groups were sampled. The default is "case_control" with
    `labels`, otherwise "cohort". Absolute risks from case-control data need a `prevalence`."""
    prevalence: Fraction | None = None
    """For case-control sampling, the proportion of the population with advanced neoplasia."""


class MultiscoreSettings(ConfigModel):
    """Many scores for other traits, combined to improve the prediction of advanced neoplasia."""

    scores: Paths = ()
    """The library of scoring files. The default is those under [genetics], if at least 10."""
    genotypes: Paths = ()
    """The genotypes on which to score the library. The default is those under [genetics]."""
    ready_scores: Paths = ()
    """Tables of precomputed scores: person_id, then one column per score."""
    metadata: Paths = ()
    """The PGS Catalog's tables of scores and of score development samples."""
    labels: Paths = ()
    """Tables of the people to study: person_id, and any of outcome, cancer, advanced_adenoma, age,
    sex, platform, ancestry, family_id and pc1 to pc10. The records supply the other values."""
    selection_cohort: Paths = ()
    """Tables like `labels`, of a separate cohort for selection. Otherwise one cohort is split."""
    selection_genotypes: Paths = ()
    """The genotypes of `selection_cohort`, if they are in separate files."""
    selection_share: Fraction = 0.5
    """When one cohort is split, the fraction on which the composite is selected."""
    validation_share: Fraction = 0.5
    """The fraction of the remaining people that is used for validation."""
    ancestries: tuple[str, ...] = ("european",)
    """The ancestries to study. An empty list includes all ancestries."""
    known_loci_score: str | None = None
    """The colorectal-cancer score of known loci. The default is PGS003850, if present."""
    genome_wide_score: str | None = None
    """The genome-wide colorectal-cancer score. The default is PGS003852, if present."""
    max_missing: float = Field(default=0.2, gt=0, le=1)
    """A score is dropped if at least this fraction of its variants or values is missing."""
    colorectal_traits: tuple[str, ...] = COLORECTAL_TRAITS
    """Scores with these trait ids are dropped, because they predict colorectal cancer itself."""
    broader_traits: tuple[str, ...] = BROADER_TRAITS
    """Scores with these trait ids are dropped, because many of their cases are colorectal."""
    validation_cohorts: tuple[str, ...] | None = None
    """The Catalog's names for your cohort; by default "UKB" for a UK Biobank extract. Scores that
    were developed on it, according to `metadata`, are dropped."""
    offer_to_symptomatic: bool = False
    """Make the composite a candidate predictor of the symptomatic study. That study's people and
    their relatives are then excluded from the selection group."""
    validate_models: Paths = ()
    """External model files to validate and recalibrate on this cohort. Keep another project's
    multiscore_composite.txt.gz in the same directory as its model file."""
    model: ModelSettings = ModelSettings()

    @property
    def sampling(self) -> Literal["cohort", "case_control"]:
        return self.model.sampling or ("case_control" if self.labels else "cohort")

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.model.prevalence and self.sampling != "case_control":
            raise ValueError('a `prevalence` is only for sampling = "case_control"')
        if (self.genotypes or self.selection_genotypes) and not self.scores:
            raise ValueError("`genotypes` and `selection_genotypes` need `scores`")
        if self.selection_genotypes and not self.selection_cohort:
            raise ValueError("`selection_genotypes` needs `selection_cohort`")
        if self.known_loci_score and self.known_loci_score == self.genome_wide_score:
            raise ValueError("`known_loci_score` and `genome_wide_score` must differ")
        return self


def build_settings_nodes(
    settings: MultiscoreSettings, has_records: bool, is_ukb: bool
) -> list[Node]:
    """Return the nodes that expose `settings` to the study's SQL."""
    rules = Table(
        RULES_TABLE,
        "The rules of the multi-score study's cohort and library.",
        {
            "max_missing": derive_scalar_columns(MultiscoreSettings)["max_missing"],
            "has_labels": Column("BOOLEAN", "Whether label tables define the people to study."),
            "has_records": Column("BOOLEAN", "Whether any records can show the outcome."),
        },
    )
    traits = Table(
        "settings.multiscore_traits",
        "The traits whose scores are excluded from the composite.",
        {
            "trait_id": Column("VARCHAR", "An ontology id, such as MONDO_0005575."),
            "kind": Column("VARCHAR", "`colorectal` or `broader`."),
        },
    )
    flags = {"has_labels": bool(settings.labels), "has_records": has_records}
    trait_ids = {"colorectal": settings.colorectal_traits, "broader": settings.broader_traits}
    cohorts = settings.validation_cohorts
    return [
        build_settings_node(rules, [{"max_missing": settings.max_missing, **flags}]),
        build_settings_node(
            traits,
            [
                {"trait_id": trait_id.strip().upper().replace(":", "_"), "kind": kind}
                for kind, ids in trait_ids.items()
                for trait_id in ids
            ],
        ),
        build_list_node(
            "settings.multiscore_ancestries",
            "An ancestry that the multi-score study includes.",
            "ancestry",
            [name.lower() for name in settings.ancestries],
        ),
        build_list_node(
            "settings.validation_cohorts",
            "The PGS Catalog's name for the validation cohort.",
            "cohort",
            [name.strip().upper() for name in (["UKB"] * is_ukb if cohorts is None else cohorts)],
        ),
        build_section_node(
            "settings.multiscore_model",
            "The settings for selecting and validating the composite.",
            settings.model,
        ),
    ]
