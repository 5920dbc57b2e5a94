"""The checks before the composite becomes a predictor of the symptomatic study."""

import json
from types import SimpleNamespace

import pandas as pd
import pytest

from crcrisk.errors import CrcriskError
from crcrisk.studies.composite.external_models import offer_composite

COHORT = pd.DataFrame({"person_id": list("abcde")})


def run_offer(scored_count, cohort=COHORT, model_files=()):
    composite, outputs = COHORT[:scored_count].assign(composite=1.0), {}

    def read_table(name, *_, **__):
        return composite if name == "multiscore.composite" else cohort

    offer_composite(
        SimpleNamespace(
            node=SimpleNamespace(files={"symptomatic_models": model_files}),
            read_table=read_table,
            get_column_types=lambda name: dict(read_table(name).dtypes),
            write_table=outputs.__setitem__,
        )
    )
    return outputs["multiscore.offered_composite"]


def test_at_most_a_fifth_of_the_cohort_may_have_no_composite():
    assert len(run_offer(4)) == 4
    with pytest.raises(CrcriskError, match="have no composite"):
        run_offer(3)


def test_a_cohort_column_named_composite_is_rejected():
    with pytest.raises(CrcriskError, match="has a column 'composite'"):
        run_offer(5, COHORT.assign(composite=0.0))


def test_an_external_model_with_another_composite_is_rejected(tmp_path):
    model = {
        "format_version": 1,
        "link": "logit",
        "intercept": -3,
        "inputs": [{"name": "composite", "kind": "number"}],
        "terms": [{"input": "composite", "coefficient": 0.8}],
    }
    (tmp_path / "external.json").write_text(json.dumps(model))
    with pytest.raises(CrcriskError, match="'external' reads 'composite'"):
        run_offer(5, model_files=[tmp_path / "external.json"])
