"""Checking the names that a config brings into the result.

Users name paths, metrics and their functions' further outputs. None may take a name that the result uses otherwise.
And every entry of `metrics` and every key of `labels` must name something.
"""

from collections.abc import Collection, Iterable

from biasvar._config import Study
from biasvar._errors import SettingError
from biasvar._estimators import PreparedEstimator
from biasvar._metrics.base import Metric
from biasvar._metrics.comparisons import Difference
from biasvar._metrics.losses import LOSSES
from biasvar._metrics.own import Extra, UsersMean
from biasvar._metrics.quantiles import Quantile
from biasvar._metrics.registry import METRICS, on_request
from biasvar._metrics.subject import FurtherMetrics, Subject
from biasvar._plain_config import value_at
from biasvar._results.variables import POINT, MetricInfo
from biasvar._schema import suggestion
from biasvar._variables import RESERVED_NAMES, names_reserved_in, possible_metrics

_DIMENSIONS = (
    "path",
    "point",
    "coef",
    "coef2",
    "sample",
    "direction",
    "curve",
    "candidate",
    "criterion_sample",
    "calibration_sample",
    "calibration_group",
    "parameter",
    "test_term",
)
_SUFFIXES = ("", "_mcse", "_exact", "_conditional", "_conditional_mcse", "_limit", "_failed", "_test_errors")


def require_distinct_names(subjects: list[Subject], swept: Collection[str]) -> None:
    """Refuse a path, a user's metric or an estimator's further output whose name the result uses otherwise."""
    of_others = {"value", *(name for subject in subjects for name in _added_by(subject.prepared))}
    of_others |= RESERVED_NAMES
    for subject in subjects:
        if subject.prepared.is_outside or subject.detail.further.own:
            _require_distinct(subject, swept, of_others)


def require_one_meaning(subjects: Iterable[Subject]) -> None:
    """Refuse a name that is a number for one estimator or in one cell, and one per coefficient elsewhere."""
    meanings: dict[str, MetricInfo] = {}
    for subject in subjects:
        places = dict.fromkeys(subject.prepared.outputs.extras, f"estimators.{subject.name}")
        for info, key in (places | {info: "metrics" for info, _ in subject.detail.further.own}).items():
            if meanings.setdefault(info.name, info) != info:
                raise SettingError(
                    key,
                    f"returned '{info.name}' in another shape or meaning than it has for an earlier estimator "
                    "or cell. Rename one of them, or give both one shape.",
                )


def _added_by(prepared: PreparedEstimator) -> set[str]:
    """Return the names of the variables that this estimator stores besides its metrics."""
    names = set(prepared.constants)
    if tuned := prepared.candidates:
        losses = (f"{loss.name}_exact" for loss in LOSSES)
        names |= {f"candidate_{name}" for name in (tuned.name, *tuned.coordinates, *losses)}
    return names


def _require_distinct(subject: Subject, swept: Collection[str], of_others: set[str]) -> None:
    """Refuse one estimator's clashing names. `of_others` are names that any estimator of the study may have."""
    prepared, where, possible = subject.prepared, f"estimators.{subject.name}", possible_metrics(subject)
    users = [metric for metric in possible if isinstance(metric, UsersMean) and not metric.info.standard]
    ours = [metric for metric in possible if _source(metric) not in users]
    taken = {*_DIMENSIONS, *swept, *(name for metric in ours for name in _variables(metric))}
    taken |= names_reserved_in(subject)
    chosen = prepared.candidates.parameters if prepared.candidates else {}
    for name in chosen:
        if f"sample_{name}" in taken:
            raise SettingError(
                f"{where}.vary.{name}",
                f"cannot be tuned, since the result has its own use for the name sample_{name}. "
                "Give the parameter another name.",
            )
    for name in (prepared.path.keys() & taken) - {POINT}:
        raise SettingError(
            f"{where}.vary.{name}",
            "cannot name a dimension, since the result has its own use for that name. "
            f"Sweep {where}.params.{name} instead.",
        )
    # Another estimator of the study may have these, and a name means one thing throughout a result.
    taken |= {
        *of_others,
        *prepared.path,
        *(name for metric in on_request(subject) for name in _variables(metric)),
    }
    taken |= {f"sample_{name}" for name in chosen}
    for user in users:
        names = {name for metric in possible if _source(metric) is user for name in _variables(metric)}
        if names & taken:
            use = f"the result has its own use for the name {min(names & taken, key=len)}"
            if isinstance(user, Extra):
                raise SettingError(
                    f"{where}.function", f"returned '{user.name}', but {use}. Rename that key."
                )
            raise SettingError(
                "metrics", f"{user.name} clashes: {use}. Name it otherwise, as in {{my_{user.name}: …}}."
            )
        taken |= names


def _source(metric: Metric) -> Metric:
    """Return the metric of which this one is a difference or a quantile, or else itself."""
    return metric.of if isinstance(metric, Difference | Quantile) else metric


def _variables(metric: Metric) -> set[str]:
    """Return the names of all the variables that a metric may have."""
    return {
        f"sample_{metric.name}",
        *filter(None, [metric.info.note]),
        *(metric.name + suffix for suffix in _SUFFIXES),
    }


def require_known_labels(study: Study, subjects: Iterable[Subject]) -> None:
    """Refuse a key of `labels` that names nothing.

    A key that is set, but not swept, may keep its label, so that `--set` can remove it from the sweep.
    """
    settings = study.cells[0].settings
    if not settings.labels:
        return
    known = _labellable_names(study, subjects)
    for name in settings.labels:
        if name in known or ("." in name and value_at(settings.dump(), name) is not None):
            continue
        if name in settings.estimators:
            problem = f"names an estimator. Give its label as estimators.{name}.label."
        else:
            whole_keys = [factor.key for factor in study.factors if name in factor.key.split(".")]
            hint = suggestion(whole_keys[0] if whole_keys else name, known)
            problem = f"names no swept key, scenario, named level, path or metric. {hint}"
        raise SettingError(f"labels.{name}", problem)


def _labellable_names(study: Study, subjects: Iterable[Subject]) -> list[str]:
    names = []
    for factor in study.factors:
        named = [level for level in factor.levels if isinstance(level, str)]
        names += [factor.key, *named, *(f"{factor.key}.{level}" for level in named)]
    for subject in subjects:
        names += subject.prepared.path
        if tuned := subject.prepared.candidates:
            names += [tuned.name, *tuned.coordinates]
        names += [metric.name for metric in possible_metrics(subject)]
    return list(dict.fromkeys([*names, "lambda"] if "lam" in names else names))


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
