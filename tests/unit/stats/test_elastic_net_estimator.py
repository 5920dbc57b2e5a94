import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from crcrisk.stats.elastic_net_estimator import ElasticNetClassifier


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_checks():
    assert {check["status"] for check in check_estimator(ElasticNetClassifier())} <= {
        "passed",
        "skipped",
    }


@pytest.fixture
def data():
    random = np.random.default_rng(1)
    x = random.normal(size=(200, 6)) + random.normal(size=(200, 1))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    return x, np.where(random.logistic(size=200) < x[:, 0] - x[:, 1], "yes", "no")


def test_it_agrees_with_saga_on_standardised_columns(data):
    saga = LogisticRegression(
        alpha=200 * 0.03, l1_ratio=0.6, solver="saga", tol=1e-12, max_iter=10**5
    )
    model = ElasticNetClassifier(0.03, 0.6).fit(*data)
    assert model.coef_ == pytest.approx(saga.fit(*data).coef_, abs=1e-7)
    assert model.predict_proba(data[0]) == pytest.approx(saga.predict_proba(data[0]), abs=1e-7)


def test_unpenalised_columns_are_retained_at_any_penalty(data):
    x, y = data
    model = ElasticNetClassifier(10, penalty_factor=[0, 0, 1, 1, 1, 1]).fit(x, y)
    plain = LogisticRegression(alpha=0, tol=1e-12).fit(x[:, :2], y)
    assert model.coef_[0] == pytest.approx([*plain.coef_[0], 0, 0, 0, 0], abs=1e-6)


def test_failure_to_converge_warns(data):
    with pytest.warns(ConvergenceWarning):
        assert not ElasticNetClassifier(1e-4, max_steps=1).fit(*data).converged_
