"""How many replicates are checked where each has a law of its own, as on a random design.

Theory for a drawn design costs more than the fit, so only the first replicates get it. Very few will do where the
checks `same_fit` and `noise` together imply the estimator's law.
"""

from biasvar._data.streams import power_of_two_below
from biasvar._metrics.subject import Subject

SUBSAMPLE = 2500  # by default
# Where few designs will do, they hold about this many numbers in all: large ones cost more, and differ less.
CHECKED_NUMBERS = 2**17
FEWEST_DESIGNS = 32  # as many as `same_fit` compares, so that one law serves every check


def has_losses_compared(subject: Subject) -> bool:
    """Return whether `same_fit` compares the prediction losses too, which takes an exact solver and one truth."""
    is_exact = subject.prepared.claim is not None and not subject.prepared.is_outside
    return (
        subject.problem.random
        and is_exact
        and not (subject.facts.truth.varies or subject.facts.noise.unknown)
    )


def has_few_designs_checked(subject: Subject) -> bool:
    """Return whether theory sees only a few drawn designs, since `same_fit` and `noise` imply the estimator's law.

    They say nothing of intervals. And designs of basis functions differ so much that theory's average over a few
    of them could mislead.
    """
    is_implied = has_losses_compared(subject) and not subject.prepared.has_interval
    sees_inputs = subject.prepared.predicts or subject.problem.p <= subject.problem.dim
    return subject.detail.subsample is None and is_implied and sees_inputs


def subsample_of(subject: Subject) -> int:
    """Return how many of the first replicates are checked."""
    if not has_few_designs_checked(subject):
        return subject.detail.subsample or SUBSAMPLE
    columns = subject.facts.test.count if subject.prepared.predicts else subject.problem.p
    designs = power_of_two_below(CHECKED_NUMBERS / (subject.problem.n * columns))
    return min(max(designs, FEWEST_DESIGNS), SUBSAMPLE)
