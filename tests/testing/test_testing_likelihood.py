"""`check_estimator` with claims about binomial and Poisson responses."""

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from biasvar import InputError
from biasvar.testing import check_estimator

RIDGE = {"kind": "ridge", "alpha": 2, "intercept": True}
MLE, FIRTH = {"kind": "mle", "intercept": True}, {"kind": "firth", "intercept": True}
TIGHT = {"solver": "newton-cholesky", "tol": 1e-12}
FEW = ["tall", "intercept"]


def logistic(X, y, firth=False):
    """Fisher's scoring, with or without Firth's term."""
    X, beta = np.column_stack([np.ones(len(y)), X]), 0
    for _ in range(300):
        p = special.expit(np.clip(X @ (beta + np.zeros(X.shape[1])), -30, 30))
        inverse = np.linalg.inv(X.T * (p * (1 - p)) @ X)
        leverage = p * (1 - p) * np.sum(X @ inverse * X, axis=1)
        beta = beta + inverse @ X.T @ (y - p + firth * leverage * (0.5 - p)) / 2
    return {"coef": beta[1:], "intercept": beta[0]}


def probit(X, y):
    fit = LogisticRegression(C=0.5, **TIGHT).fit(X, y)
    return {"predict": lambda rows: special.ndtr(fit.decision_function(rows) / 1.7)}


def labels(X, y):
    return {"predict": LogisticRegression(C=0.5, **TIGHT).fit(X, y).predict}


def test_scikit_learn_meets_its_claims():
    assert len(check_estimator(LogisticRegression(C=0.5, **TIGHT), RIDGE, family="binomial")) == 7
    check_estimator(LogisticRegression(C=np.inf, **TIGHT), MLE, family="binomial", designs=FEW)
    net = {
        "kind": "elastic_net",
        "alpha": 2,
        "l1_ratio": 0,
        "intercept": True,
    }  # its loss is a mean over the rows
    check_estimator(PoissonRegressor(alpha=2, **TIGHT), net, family="poisson")


def test_a_function_meets_firths_claim():
    check_estimator(lambda X, y: logistic(X, y, firth=True), FIRTH, family="binomial", designs=FEW)


@pytest.mark.parametrize(
    ("model", "claim", "family", "cause"),
    [
        (LogisticRegression(C=1 / 2.04, **TIGHT), RIDGE, "binomial", "α = 2.04"),
        (
            LogisticRegression(C=0.5, solver="liblinear", tol=1e-10),
            RIDGE,
            "binomial",
            "a penalised intercept",
        ),
        (LogisticRegression(**TIGHT), MLE, "binomial", "ridge's with α = 1"),
        (LogisticRegression(C=0.5), RIDGE, "binomial", "stops early"),
        (
            make_pipeline(StandardScaler(), LogisticRegression(C=0.5, **TIGHT)),
            RIDGE,
            "binomial",
            "hidden scaling",
        ),
        (PoissonRegressor(alpha=2, **TIGHT), RIDGE, "poisson", "multiplied by n"),
        (PoissonRegressor(alpha=0, **TIGHT), FIRTH, "poisson", "Firth's term is left out"),
        (probit, RIDGE, "binomial", "probit"),
        (labels, RIDGE, "binomial", "labels in place of probabilities"),
    ],
)
def test_a_mistake_is_named(model, claim, family, cause):
    with pytest.raises(AssertionError, match=f"Likely cause: .*{cause}"):
        check_estimator(model, claim, family=family, designs=FEW)


def test_a_reference():
    model, other = LogisticRegression(**TIGHT), LogisticRegression(solver="newton-cg", tol=1e-12)
    check_estimator(model, reference=other, family="binomial", designs=["wide"], tolerance=1e-6)
    with pytest.raises(AssertionError, match="differs from the reference"):
        check_estimator(model, reference=LogisticRegression(C=1.1), family="binomial", designs=["wide"])


@pytest.mark.parametrize(
    ("claim", "family", "message"),
    [
        (RIDGE, "gaussian", "Pass family='binomial'"),
        (RIDGE, "gamma", "Give one of"),
        ("affine", "binomial", "mle"),
    ],
)
def test_refusals(claim, family, message):
    with pytest.raises(InputError, match=message):
        check_estimator(LogisticRegression(), claim, family=family)
