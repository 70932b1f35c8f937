"""What a recorder is: anything besides a metric that adds variables to an estimator's group of the result."""

from biasvar._checks.base import Comparison
from biasvar._metrics.observers import Observer
from biasvar._metrics.subject import Subject
from biasvar._results.variables import Variables
from biasvar.theory._theory import Theory


class Recorder:
    """Adds variables to the result, from what its observers gathered or from theory. It gives no verdict."""

    # The names of its variables that belong to no metric. Users' own names may not be these.
    names: tuple[str, ...] = ()

    def applies(self, subject: Subject) -> bool:
        """Return whether it has anything to record of this subject."""
        return True

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        """Return the observers whose totals `variables` reads."""
        return []

    def variables(self, comparison: Comparison) -> Variables:
        """Return the variables to add, once the subject's replicates are done."""
        raise NotImplementedError
