"""What a recorder is."""

from biasvar._checks.base import Comparison
from biasvar._metrics.subject import Observer, Subject
from biasvar._results.variables import Variables
from biasvar.theory._theory import Theory


class Recorder:
    """Anything besides a metric that watches a subject and adds variables to the result."""

    # Its variables that belong to no metric. Users' own names may not be these.
    names: tuple[str, ...] = ()

    def applies(self, subject: Subject) -> bool:
        return True

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return []

    def variables(self, comparison: Comparison) -> Variables:
        return {}

    def revised(self, variables: Variables, comparison: Comparison) -> Variables:
        """Return all of the subject's variables, with any corrections. It is called once all have been added."""
        return variables
