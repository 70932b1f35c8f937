"""The metrics that a config adds under `metrics`. Each is tried before the run, so that a fault shows at once."""

import warnings

import numpy as np

from biasvar._config import Settings
from biasvar._data import Problem
from biasvar._data.streams import seeded_globally
from biasvar._errors import SettingError
from biasvar._metrics.own import arguments_of
from biasvar._metrics.registry import METRICS, on_request
from biasvar._metrics.subject import FurtherMetrics, Subject
from biasvar._results.variables import MetricInfo
from biasvar._schema import suggestion
from biasvar._simulate.batches import BatchFitter
from biasvar._simulate.problems import TRIAL_REPLICATES, TRIAL_START
from biasvar._user_code.functions import UserFunction, WrongReturn, numbers_from, with_own_line


def further_metrics(settings: Settings, problem: Problem, subjects: list[Subject]) -> FurtherMetrics:
    """Return the built-in metrics that the config asks for, and the user's own with their shapes."""
    if not settings.metrics:
        return FurtherMetrics()
    own = settings.own_metrics
    return FurtherMetrics(
        built_in=tuple(name for name in settings.metrics if name not in own),
        own=tuple((_tried(name, function, problem, subjects), function) for name, function in own.items()),
    )


def require_available(further: FurtherMetrics, subjects: list[Subject]) -> None:
    """Refuse a built-in metric that is not known, or that no estimator can have."""
    for name in further.built_in:
        offered = [(subject, metric) for subject in subjects for metric in (*on_request(subject), *METRICS)]
        named = [(subject, metric) for subject, metric in offered if metric.name == name]
        if not named:
            hint = suggestion(name, (metric.name for metric in on_request(subjects[0])))
            raise SettingError(
                "metrics",
                f"{name} is not built in. {hint} Name a function with its module, as in mine.{name}.",
            )
        if not any(metric.applies(subject) for subject, metric in named):
            subject, metric = named[0]
            raise SettingError(
                "metrics", f"{name} {metric.obstacle(subject) or 'applies to no estimator here. Remove it.'}"
            )


def _tried(name: str, function: UserFunction, problem: Problem, subjects: list[Subject]) -> MetricInfo:
    """Describe a user's metric by its first call that does not raise: it gives a number, or one per coefficient."""
    first_error, source = "", BatchFitter(problem)
    with seeded_globally(0), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for replicate in range(TRIAL_START, TRIAL_START + TRIAL_REPLICATES):
            for fitted in source.fitted(subjects, replicate, replicate + 1).values():
                p = fitted.problem.p
                for _, fit, data in arguments_of(fitted):
                    try:
                        returned = function.function(fit, data)
                        numbers_from(
                            returned, [(), (p,)], f"a number, or one for each of the {p} coefficients"
                        )
                    except WrongReturn as mistake:
                        raise SettingError("metrics", f"{function.name} {mistake}") from None
                    except Exception as error:
                        first_error = first_error or with_own_line(error)
                    else:
                        dims = ("coef",) if np.ndim(returned) and np.size(returned) == p else ()
                        return MetricInfo(name=name, label=name, dims=dims, note=f"{name}_note")
    cause = first_error or "no estimator had a fit to try it on"
    raise SettingError(
        "metrics",
        f"{function.name} raised in every trial call: {cause}. It is called as {function.name}(fit, data).",
    )
