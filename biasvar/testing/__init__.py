"""Theory as a regression test. Failures are plain `AssertionError`s, so any test runner will do."""

from biasvar.testing._estimator import check_estimator
from biasvar.testing._result import assert_matches_theory

__all__ = ["assert_matches_theory", "check_estimator"]
