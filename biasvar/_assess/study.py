"""Write the study that `assess` simulates, and the `config.yaml` that hands it over for editing.

The truth is unknown, so the study has a cell for each of two stand-ins, which are fits to the real response.
"""

import itertools
import math
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from biasvar._assess.fit import TableFit, rounded
from biasvar._config.yaml_text import parse
from biasvar._errors import BiasvarWarning, InputError
from biasvar._plain_config import to_text
from biasvar._results.files import replacing

# The replicates times the table's size stay near this work, within these bounds on the replicates.
LINEAR_WORK, LINEAR_REPLICATES = 2e8, (2000, 10_000)  # with fewer, the checks against theory are inconclusive
LIKELIHOOD_WORK, LIKELIHOOD_REPLICATES = 2e6, (50, 250)  # each replicate takes hundreds of Newton steps

TUNED = "validation"  # the estimator that the advice is about
FIXED = "ridge"  # the path of fixed α
RULE_LABELS = {"loo": "α by leave-one-out", "gcv": "α by GCV", "kfold": "α by 5 folds"}
_LABELS = {"ols": "least squares", "mle": "maximum likelihood", "firth": "Firth"}

_HEADER = "# The study that `biasvar assess` ran. Edit it, then: biasvar run config.yaml -o another-folder\n"


def study_config(fit: TableFit, design: dict[str, Any], response: str) -> dict[str, Any]:
    """Return the config that compares tuned ridge with the baseline. `design` says how to read the table."""
    model, size = fit.model, fit.sample.rows * (len(fit.sample.names) + 10)
    unpenalised = model.unpenalised[model.unpenalised.index(fit.baseline) :]
    estimators: dict[str, Any] = {kind: {"kind": kind, "label": _LABELS[kind]} for kind in unpenalised}
    estimators[FIXED] = {"kind": "ridge", "label": "fixed α", "alpha": model.grid}
    estimators[TUNED] = model.tuned_ridge(model.rule) | {"label": RULE_LABELS[model.rule]}
    if fit.is_linear:
        # Here a finer path and further rules cost next to nothing.
        estimators[FIXED]["alpha"]["num"] = len(model.finer_candidates)
        estimators["evidence"] = model.tuned_ridge("evidence") | {"label": "α by evidence"}
        if fit.sample.spare_rows:
            estimators["plug_in"] = model.tuned_ridge("hkb") | {"label": "α by plug-in (HKB)"}
        replicates, truths = np.clip(round(LINEAR_WORK / size, -3), *LINEAR_REPLICATES), _linear_truths(fit)
    else:
        replicates = np.clip(round(LIKELIHOOD_WORK / size, -1), *LIKELIHOOD_REPLICATES)
        truths = _likelihood_truths(fit)
    return {
        "title": f"Would ridge help to model {response}?",
        "seed": 0,
        "replicates": int(replicates),
        "design": {"kind": "table"} | design | {"scale": "unit_variance"},
        "estimators": estimators,
    } | truths


def _linear_truths(fit: TableFit) -> dict[str, Any]:
    """Return the keys that make the least-squares fit and the evidence fit stand in for the truth.

    With few rows to spare, least squares is too noisy for that, and so is its σ̂. The evidence fit is then tried at its
    own σ̂, which can miss the noise, and at the root of the tuning rule's error, which overstates it.
    """
    model, sample = fit.model, fit.sample
    if not sample.has_few_spare_rows:
        return {"sweep": {"truth.fit": ["ols", "evidence"]}}
    alpha, tuning_error = model.chosen_alpha("evidence"), model.fit(model.tuned_ridge(model.rule)).cv_error
    assert tuning_error is not None
    penalised_rss = sample.rss + sample.scores**2 @ (alpha / (sample.singular_values**2 + alpha))
    sigmas = {rounded(math.sqrt(each)) for each in (penalised_rss / (sample.rows - 1), tuning_error.item())}
    return {"sweep": {"truth.fit": ["evidence"], "noise.sigma": sorted(sigmas)}}


def _likelihood_truths(fit: TableFit) -> dict[str, Any]:
    """Return the keys that draw responses of the model's family, from Firth's fit and from ridge's."""
    truths = {name: fit.coefficients[name].tolist() for name in ("firth", "ridge")}
    return {
        "family": fit.model.family,
        "baseline": fit.baseline,
        "scenarios": {
            name: {"truth": {"intercept": each[0], "theta": each[1:]}} for name, each in truths.items()
        },
        "labels": {"scenario": "truth", "scenario.firth": "Firth's fit", "scenario.ridge": "the ridge fit"},
    }


class ConfigFile:
    """This is `config.yaml` in the output folder. A file that says anything else is never simply written over."""

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self.path = folder / "config.yaml"
        design = config["design"] | {"path": _seen_from(folder.resolve(), Path(config["design"]["path"]))}
        self._bytes = (_HEADER + to_text(config | {"design": design})).encode()

    def refuse_to_replace(self) -> None:
        """Raise an InputError if the folder has a `config.yaml` that differs from this one."""
        if self._differs():
            raise InputError(
                f"{self.path} was edited, or is for another table or other options. Run it with `biasvar run`, "
                "choose another folder with -o, or use --overwrite, which keeps a copy of it."
            )

    def write(self) -> None:
        """Write the file, unless it says this already. One that differs is kept under another name."""
        contents = {self.path: self._bytes}
        if self._differs():
            names = (self.path.with_name(f"config.{number}.yaml") for number in itertools.count(1))
            copy = next(name for name in names if not name.exists())
            contents = {copy: self.path.read_bytes()} | contents
            warnings.warn(f"the earlier {self.path} is kept as {copy.name}", BiasvarWarning, stacklevel=3)
        elif self.path.exists():
            return
        with replacing(*contents) as drafts:
            for draft, content in zip(drafts, contents.values(), strict=True):
                draft.write_bytes(content)

    def _differs(self) -> bool:
        """Return whether the file has other settings. Its comments, its line ends and its keys' order do not count."""
        try:
            found = self.path.read_bytes()
            return (
                found != self._bytes
                and parse(found, self.path.name)[0] != parse(self._bytes, self.path.name)[0]
            )
        except InputError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError as error:
            raise InputError(
                f"cannot read {self.path}: {error.strerror}. Choose another folder with -o."
            ) from None


def _seen_from(folder: Path, table: Path) -> str:
    """Return the table's path, which is relative if the two share a folder, so that they can move together."""
    shared = folder.parts[:2] == table.parts[:2]
    return Path(os.path.relpath(table, folder) if shared else table).as_posix()
