"""Theory as a regression test. Failures are plain `AssertionError`s, so any test runner will do."""

from biasvar.testing._assertions import assert_matches_theory, check_estimator

__all__ = ["assert_matches_theory", "check_estimator"]
