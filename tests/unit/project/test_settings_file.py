import re
import tomllib

import pytest

from crcrisk import CrcriskError
from crcrisk.project.settings_file import parse_settings, render_settings


def test_rendered_settings_parse_to_the_same_values():
    values = {
        "seed": 7,
        "ukb": {"participants": ['a "b".csv']},
        "symptomatic": {"minimum_age": 50, "model": {"folds": 3}},
    }
    settings = parse_settings(values, "test")
    assert (
        parse_settings(tomllib.loads(render_settings(settings)), "test").model_dump()
        == settings.model_dump()
    )


def test_every_commented_default_is_valid_when_uncommented():
    defaults = parse_settings({}, "test")
    text = re.sub(r"^# (?!.* = \.\.\.$)", "", render_settings(defaults), flags=re.MULTILINE)
    assert "\nseed = 1\n" in text
    assert parse_settings(tomllib.loads(text), "test").model_dump() == defaults.model_dump()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sead": 1}, "there is no setting sead. Did you mean 'seed'"),
        ({"surveillance": {"test_share": 0.3}}, "Did you mean 'surveillance.model.test_share'"),
        ({"seed": -1}, "seed: .* greater than or equal to 0"),
    ],
)
def test_error_names_the_setting(values, message):
    with pytest.raises(CrcriskError, match=message):
        parse_settings(values, "crcrisk.toml")
