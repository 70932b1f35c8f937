"""Telling whether stored work belongs to a study, and whether it still holds.

There are three tests, from the coarsest to the finest. The manifest says which study a folder holds, and a config
that would discard some of it is refused. The digest of an estimator's work adds the code and the software, and work
with another digest is simulated again. The hash of its first block catches what no digest can see, such as a file
that the code reads. `resume.py` applies them to a folder.
"""

import hashlib
import json
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from biasvar._checks.law import checked_replicates
from biasvar._data import Problem, ProblemSpec
from biasvar._errors import BiasvarWarning
from biasvar._lazy import lazy
from biasvar._metrics.accumulators import Tally, to_record
from biasvar._metrics.subject import BASELINE, Subject
from biasvar._simulate.blocks import EstimatorPlan
from biasvar._simulate.plan import CellPlan, Plan
from biasvar._tables import names_a_frame
from biasvar._user_code.functions import edited_since_import
from biasvar._user_code.pickling import digest_of
from biasvar._variables import checks_of, metrics_of
from biasvar._version import NUMBERS_VERSION, __version__

# Raise it with any change to what a checkpoint holds.
CHECKPOINT_VERSION = 12
# Any of these may change the bits that a block gives, or how they are stored.
SOFTWARE = (
    f"biasvar {__version__} (numbers {NUMBERS_VERSION}, checkpoints {CHECKPOINT_VERSION}), "
    f"numpy {np.__version__}, scipy {scipy.__version__}"
)
# A change to these leaves the study the same one, though it may call for some work to be done again.
_FREE = {
    "title",
    "checks",
    "baseline",
    "store",
    "subsample",
    "replicates",
    "precision",
    "sweep",
    "scenarios",
    "metrics",
    "labels",
    "label",
    "path",
}


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part, sort_keys=True).encode()
        )
    return digest.hexdigest()[:20]


def _stated_values(problem: Problem) -> list[Any]:
    """Return the truth at the test points and the noise variance, without what is measured of a user's noise."""
    test = problem.facts.test
    if not problem.facts.noise.unknown:
        return [test.truth, test.noise_variance]
    return [
        problem.signal.at(test.inputs, test.phi),
        problem.facts.noise.sigma**2 * (problem.spec.noise.variance or 1.0),
    ]


class Identity:
    """The digests of one cell.

    Attributes:
        cell: the name of the cell's checkpoint.
        estimators: for each estimator, which study this is. Results keep it, so no release may change it.
        modules: the user's modules that the cell's code comes from.
        unpicklable: why some of that code has no digest, or "" if all of it has.
    """

    def __init__(self, cell: CellPlan) -> None:
        self.modules: set[str] = set()
        self.unpicklable = ""
        self._plan, settings = cell, cell.settings
        config = settings.dump()
        # A key that release 1.1 lacked counts only where it is set, so that its folders keep their digests.
        keys = [key for key in ProblemSpec.model_fields if key in config or key in ("features", "test")]
        problem = {key: config.get(key) for key in keys}
        if table := settings.design.table():
            problem["design"] = config["design"] | {"path": table.digest}
        functions = settings.functions
        values = _stated_values(cell.problem) if functions else []
        if drawn_by := [each for each in (settings.design, settings.noise) if each.kind == "function"]:
            functions += [dict(section)["params"] for section in drawn_by]
            # The config spells all closures alike, and all arrays, so their numbers tell the cells apart.
            first = cell.problem.sampler().draw(0, 1)
            values += [first.inputs, first.y]
        specs = {
            name: {k: v for k, v in spec.items() if k != "label"}
            for name, spec in config["estimators"].items()
        }
        # Cells of a sweep may share their problem and differ in an estimator, the replicates or the precision.
        swept = {key: label for key, label in cell.levels.items() if key.partition(".")[0] not in problem}
        self.cell = _digest(_digest(problem, *values), swept)
        self.estimators = {name: _digest(self.cell, name, spec) for name, spec in specs.items()}
        # The code is read now, before any of it has run and changed its own state.
        self._shared_code = [self._code_digest(functions), self._code_digest(settings.metrics)]
        self._code = {
            each.name: self._code_digest(each.prepared.execution.user_code) for each in cell.subjects
        }

    @lazy
    def work(self) -> dict[str, str]:
        """For each estimator, which stored numbers may be reused. This changes with the code and the software too."""
        return {subject.name: self._work_digest(subject) for subject in self._plan.subjects}

    def _work_digest(self, subject: Subject) -> str:
        baseline = subject.rivals.get(BASELINE)
        return _digest(
            SOFTWARE,
            self._shared_code,
            [[self.estimators[each.name], self._code[each.name]] for each in (subject, baseline) if each],
            {role: rival.name for role, rival in subject.rivals.items()},  # the totals go by these names
            # Another machine may pick another basis for the scores, and those could not be merged.
            subject.factored and subject.factored.basis,
            checked_replicates(subject),
            # Stored totals cannot serve a metric or a check that was added to biasvar since.
            [metric.name for metric in metrics_of(subject)],
            [check.name for check in checks_of(subject)],
            self._plan.settings.store.dump(),
        )

    def _code_digest(self, code: Any) -> str | None:
        """Return the digest of users' code. Code that has none gets a random one, which no stored work matches."""
        try:
            return digest_of(code, self.modules) if code else None
        except Exception as error:
            self.unpicklable = str(error) or type(error).__name__
            return uuid.uuid4().hex


def outdated_modules(identities: list[Identity]) -> list[BiasvarWarning]:
    """Return a warning for each of the user's modules that Python has loaded from an older version of its file."""
    return [
        BiasvarWarning(
            f"the module {name} has been edited since it was imported, and these numbers come from the old code. "
            "Reload it with importlib.reload, or restart Python"
        )
        for name in edited_since_import({name for identity in identities for name in identity.modules})
    ]


@dataclass(frozen=True, kw_only=True)
class FirstBlock:
    """A hash of the totals of an estimator's first block, which ends before the replicate `stop`."""

    stop: int
    digest: str

    @classmethod
    def of(cls, estimator: EstimatorPlan, stop: int, tally: Tally) -> "FirstBlock":
        # How many replicates are stored whole may change from run to run, so those are left out.
        samples = {observer.name for observer in estimator.observers if observer.keeps_samples}
        totals = to_record({name: total for name, total in tally.items() if name not in samples})
        return cls(stop=stop, digest=_digest(json.dumps(totals, sort_keys=True, default=_array_digest)))


def _array_digest(value: Any) -> str:
    array = np.asarray(value)
    return _digest(array.dtype.str, array.shape, array)


def manifest(plan: Plan, identities: list[Identity]) -> dict[str, Any]:
    """Return what a folder must remember to tell later whether a config extends this one."""
    work = {
        digest: [cell.settings.replicates, cell.settings.precision and cell.settings.precision.dump()]
        for cell, identity in zip(plan.cells, identities, strict=True)
        for digest in identity.estimators.values()
    }
    contents: dict[str, Any] = {"config": plan.study.to_dict(), "work": work}
    if any(cell.settings.functions for cell in plan.cells):
        # These digests hold the functions' values at points that biasvar chose, and another release may choose others.
        contents["numbers_version"] = NUMBERS_VERSION
    return contents


def conflict(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    """Return why the new manifest would discard some of the old one's work, naming the key, or else None."""
    for digest, (replicates, precision) in old["work"].items():
        if digest in new["work"]:
            now, precision_now = new["work"][digest]
        elif reason := _change(old["config"], new["config"]):
            return reason
        elif "numbers_version" in new and new["numbers_version"] != old.get("numbers_version"):
            # Nothing can tell whether the functions have changed. The work is simulated again in any case.
            now, precision_now = max(count for count, _ in new["work"].values()), precision
        else:
            return _unseen_change(old["config"])
        if now < replicates:
            return f"replicates was {replicates}, and is now {now}"
        if not stops_no_earlier(precision, precision_now):
            return f"precision was {json.dumps(precision)}, and is now {json.dumps(precision_now)}"
    return None


def _unseen_change(config: dict[str, Any]) -> str:
    """Return what must have changed, if the same config now has other digests: a function's values, or a table."""
    kinds = {key: config.get(key, {}).get("kind") for key in ("design", "noise")}
    if "data" in config:
        return "data.function: its draws have changed"
    if drawn_by := [f"{key}.function" for key, kind in kinds.items() if kind == "function"]:
        return f"{' or '.join(drawn_by)}: its draws, or the truth at them, have changed"
    if kinds["design"] == "table":
        is_frame = names_a_frame(config["design"].get("path"))
        return f"design.path: the {'DataFrame' if is_frame else 'data file'} has changed"
    if "scenarios" in config:
        return "scenarios: the values of a function, or a data file, have changed"
    return "truth.function, noise.scale or sweep: its values have changed"


def stops_no_earlier(old: dict[str, Any] | None, new: dict[str, Any] | None) -> bool:
    """Return whether a run to the new precision goes at least as far as one to the old."""
    if new is None or old is None:
        return new is None
    return new["metric"] == old["metric"] and all(
        new.get(key, 0) <= old.get(key, 0) for key in ("relative", "absolute")
    )


def _change(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    """Return the first difference between two configs that could discard work."""
    swept = tuple(old.get("sweep", ()))
    # What a config shows of its scenarios' keys depends on how far they agree, so those are looked at last.
    scenarios = [*old.get("scenarios", {}).values(), *new.get("scenarios", {}).values()]
    varied = (*swept, *(key for keys in scenarios for key in keys))
    return (
        _lost_scenario(old.get("scenarios", {}), new.get("scenarios", {}))
        or _lost_level(old, new)
        or _difference(old, new, "", varied)
        or _difference(old, new, "", swept)
    )


def _lost_scenario(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    if new and not old:
        return "scenarios was not set, and the stored cells belong to none"
    for name, keys in old.items():
        if name not in new:
            return f"scenarios no longer has {name}"
        for key in keys | new[name]:
            free = key.partition(".")[0] in _FREE or (key.endswith(".label") and ".params." not in key)
            if not free and (found := _difference(keys.get(key), new[name].get(key), key, ())):
                return f"the scenario {name} has changed: {found}"
    return None


def _lost_level(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    for key, levels in old.get("sweep", {}).items():
        now = new.get("sweep", {}).get(key, [])
        for level in levels:
            if level not in now or (
                isinstance(levels, dict) and isinstance(now, dict) and levels[level] != now[level]
            ):
                return f"sweep.{key} no longer has the level {level} as it was"
    return None


def _difference(old: Any, new: Any, key: str, swept: tuple[str, ...]) -> str | None:
    """Return the first difference under a dotted key. Free and swept keys, and added estimators, do not count."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        was, now = ("not set" if value is None else json.dumps(value)[:80] for value in (old, new))
        return None if old == new else f"{key} was {was}, and is now {now}"
    for part in old if key == "estimators" else old | new:
        path = f"{key}.{part}".lstrip(".")
        free = part in _FREE and key != "estimators" and ".params" not in key
        if not (free or path in swept) and (found := _difference(old.get(part), new.get(part), path, swept)):
            return found
    return None
