"""Reading study.toml, overriding it in crcrisk.toml, and what each task depends on."""

import pytest

from crcrisk.errors import CrcriskError
from crcrisk.project.settings_file import parse_settings
from crcrisk.studies.definition import load_definitions, merge_tables
from crcrisk.studies.plan import AnalysisPlan
from crcrisk.studies.spec import parse_spec
from crcrisk.studies.task_graph import list_tasks

MINIMAL = """
title = "A study"
[outcome]
label = "relapse"
[parameters]
months = { default = 6, min = 1, max = "last_month" }
last_month = 12
[models.final]
formula = "age"
"""
DEFINITIONS = {each.name: each for each in load_definitions()}


def resolve_spec(root, study, settings, text=MINIMAL, name="relapse"):
    path = root / "sql" / name / "study.toml"
    path.parent.mkdir(parents=True)
    path.write_text(text, encoding="utf-8-sig")
    section = getattr(parse_settings({study: settings}, "crcrisk.toml", root), study)
    return next(each for each in load_definitions(root) if each.name == study).resolve_spec(section)


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("formla = 'x'", r"no key models\.final\.formla\. Did you mean 'formula'.*allowed.*folds"),
        ("estimator = 'forest'", r"models\.final\.estimator.*'logistic', 'firth'.*got 'forest'"),
        ("[model]\nfolds = 1", r"model\.folds.*greater than or equal to 2, got 1\.$"),
        ("[model]\nprevalence = 0.1", "only for sampling"),
        ("[scenarios.a]\nrefit = 'some'", r"scenarios\.a\.refit.*'none', 'coefficients' or 'all'"),
        ("[scenarios.a]\nmodels = ['fnal']", r"scenarios\.a\.models must be one of final, got"),
        ("[models.b]\nbased_on = 'c'", r"models\.b\.based_on must be one of final, got 'c'"),
        ("[comparators.a]", r"comparators\.a: set exactly one of `column` and `file`"),
        ("[subgroup]", r"no key subgroup\. Did you mean 'subgroups'"),
        ("[models.b", "not valid UTF-8 TOML.*line 10"),
    ],
)
def test_a_mistake_names_its_file_key_and_allowed_values(tmp_path, addition, message):
    with pytest.raises(CrcriskError, match=rf"^sql/relapse/study\.toml.*{message}"):
        resolve_spec(tmp_path, "relapse", {}, MINIMAL + addition + "\n")


def test_a_reserved_study_name_is_rejected(tmp_path):
    with pytest.raises(CrcriskError, match="'genetics' is reserved"):
        resolve_spec(tmp_path, "genetics", {}, name="genetics")


def test_settings_override_parameters_and_tables(tmp_path):
    settings = {"months": 3, "model": {"folds": 7}, "models": {"final": {"shrinkage": "none"}}}
    spec = resolve_spec(tmp_path, "relapse", settings)
    final = spec.models["final"]
    assert spec.parameter_values == {"months": 3, "last_month": 12}
    assert (final.formula, final.folds, final.shrinkage) == ("age", 7, "none")


@pytest.mark.parametrize(
    ("study", "settings", "message"),
    [
        ("relapse", {"months": 0}, r"relapse\.months.*greater than or equal to 1"),
        ("relapse", {"months": 13}, r"`months` must be at most `last_month` \(12\), got 13"),
        ("relapse", {"monhts": 2}, r"Did you mean 'relapse\.months'"),
        ("symptomatic", {"design": "papers"}, "design must be one of prospective, paper"),
        ("symptomatic", {"symptoms": []}, r"symptomatic\.symptoms"),
        ("surveillance", {"baseline_months": 30}, "greater than `baseline_months`"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, study, settings, message):
    with pytest.raises(CrcriskError, match=rf"crcrisk\.toml.*{message}"):
        resolve_spec(tmp_path, study, settings)


def test_the_released_settings_keep_their_meaning(tmp_path):
    model = {"test_share": 0.3, "folds": 3, "predictors": ["age"], "fit_threshold_ug_g": 20}
    designs = {"paper": {"washout_days": 30}, "mine": {"washout_days": 0}}
    spec = resolve_spec(tmp_path, "symptomatic", {"model": model, "designs": designs})
    paper_method, final = spec.models["paper_method"], spec.models["final"]
    assert (paper_method.test_share, paper_method.folds, final.folds) == (0.3, 3, 10)
    assert paper_method.columns == final.columns == ("age",)
    assert spec.parameter_values["fit_threshold_ug_g"] == 20
    assert [each["washout_days"] for each in spec.designs.values()] == [365, 30, 0]
    assert [each["after_recruitment"] for each in spec.designs.values()] == [True, False, True]


def index_tasks(study, overrides):
    spec = parse_spec(merge_tables(DEFINITIONS[study].document, overrides), study)
    plan = AnalysisPlan(study, spec, seed=1, simulated=False)
    return {task.name: (plan.source, task) for task in list_tasks(plan)}


@pytest.mark.parametrize("study", DEFINITIONS)
def test_every_task_follows_its_dependencies(study):
    earlier = set()
    for name, (_, task) in index_tasks(study, {}).items():
        assert earlier.issuperset(task.dependencies), name
        earlier.add(name)
    assert {"splits", "fit_final", "predict_final", "evaluate_performance"} < earlier


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"labels": {"variables": {"age": "Age"}}}, {"summary"}),
        ({"subgroups": {"ancestry": "centre"}}, {"evaluate_subgroups", "evaluate_marker"}),
        ({"models": {"final": {"optimism_resamples": 5}}}, {"resample_final_bootstrap"}),
        (
            {"comparators": {"fit": {"column": "age > 1"}}},
            {"compare_fit", "evaluate_decision_curves"},
        ),
    ],
)
def test_a_change_alters_only_the_tasks_that_use_it(overrides, expected):
    before, after = index_tasks("symptomatic", {}), index_tasks("symptomatic", overrides)
    assert {name for name in before if before[name] != after[name]} == expected
