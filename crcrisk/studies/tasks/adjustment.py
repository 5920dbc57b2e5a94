"""Covariate-adjusted AUCs of a study's models."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from crcrisk.studies.evaluation.paired import compare_adjusted_aucs
from crcrisk.studies.evaluation.predictions import Predictions
from crcrisk.studies.modelling.dataset import Dataset
from crcrisk.studies.modelling.encoder import FeatureEncoder
from crcrisk.studies.modelling.model import RiskModel
from crcrisk.studies.modelling.predictor import Predictor
from crcrisk.studies.modelling.spec import ModelSpec
from crcrisk.studies.results import Records, build_note
from crcrisk.studies.task import Adjustment, ValidationScheme
from crcrisk.studies.tasks.data import AnalysisData
from crcrisk.studies.tasks.evaluation import pair_with_baselines
from crcrisk.studies.tasks.procedure import ValidatedModel, load_model

_MIN_CASE_COUNT = 2


def evaluate_adjusted_models(
    data: AnalysisData,
    schemes: Mapping[str, ValidationScheme],
    baselines: Mapping[str, Sequence[str]],
    adjustment: Adjustment,
) -> Records:
    """Yield the adjusted AUC of each model of `schemes`, and its gain over its baseline."""
    for scheme in dict.fromkeys(schemes.values()):
        names = [name for name in schemes if schemes[name] == scheme]
        models = {name: model for name in names if (model := load_model(data, name, scheme))}
        pairs = pair_with_baselines(baselines, models)
        yield from compare_adjusted_models(
            list(models.values()), pairs, adjustment, data.source.seed
        )


def compare_adjusted_models(
    models: Sequence[ValidatedModel],
    pairs: Iterable[tuple[str, str]],
    adjustment: Adjustment,
    seed: int,
    subgroup: str = "all",
) -> Records:
    """`models` share a partition. Those with no equation are skipped with a note."""
    equations = [model for model in models if isinstance(model.predictor, RiskModel)]
    # Resampling sorts the rows by the first score, so the order of the spec must not matter.
    equations.sort(key=lambda model: len(model.columns))
    for name in sorted({each.name for each in models} - {each.name for each in equations}):
        template = "`{model}` has no equation, so it has no adjusted AUC."
        yield build_note("adjusted_auc", "no_equation", template, model=name)
    if equations:
        remove = partial(remove_confounder_terms, confounders=adjustment.confounders)
        scores = [
            replace(model.map_predictors(remove).predict_test(None), subgroup=subgroup)
            for model in equations
        ]
        names = {each.model for each in scores}
        pairs = [pair for pair in pairs if names.issuperset(pair)]
        yield from compare_adjusted_scores(
            scores, equations[0].partition.test, pairs, adjustment, seed
        )


def compare_adjusted_scores(
    scores: Sequence[Predictions],
    dataset: Dataset,
    pairs: Sequence[tuple[str, str]],
    adjustment: Adjustment,
    seed: int,
) -> Records:
    """Yield the adjusted AUCs of `scores` in the rows of `dataset` that all of them predict."""
    # Imported here because its compiled kernel is slow to load.
    from crcrisk.stats.adjusted_auc import count_unmatched_cases

    is_shared = np.logical_and.reduce([~np.isnan(each.values) for each in scores])
    dataset = dataset.select_rows(is_shared)
    if not dataset.has_min_cases(_MIN_CASE_COUNT):
        return
    encoder = FeatureEncoder(ModelSpec(candidates=adjustment.confounders, missing="mean"))
    covariates = encoder.fit(dataset).design_.matrix[:, 1:]
    shared = [each.select_rows(is_shared) for each in scores]
    yield from compare_adjusted_aucs(
        shared, covariates, pairs, seed, adjustment.estimator, adjustment.resample_count
    )
    if adjustment.estimator == "E" and count_unmatched_cases(dataset.outcome, covariates):
        text = "Estimator E left out cases whose stratum has no control."
        yield build_note("adjusted_auc", "unmatched_cases", text)


def remove_confounder_terms(model: Predictor, confounders: Sequence[str]) -> Predictor:
    """Return the score of the other terms, so that `confounders` add nothing to an adjusted AUC."""
    assert isinstance(model, RiskModel)
    terms = [term for term in model.terms if any(f.input not in confounders for f in term.factors)]
    return model.model_copy(update={"terms": tuple(terms), "link": "none", "recalibration": None})
