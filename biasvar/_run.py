"""`biasvar.run`: one study from its config to its result. `_simulate/__init__.py` names the file behind each step."""

import contextlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from biasvar._config import Config, study_of
from biasvar._errors import BiasvarWarning, InputError, warning_settings_kept
from biasvar._simulate.folder import Folder
from biasvar._simulate.identity import Identity, manifest, outdated_modules
from biasvar._simulate.plan import make_plan
from biasvar._simulate.resume import Checkpoints
from biasvar._simulate.schedule import CellState, Schedule, pool_for
from biasvar._simulate.threads import single_threaded
from biasvar._simulate.tree import problem_group, result_tree
from biasvar._simulate.warnings import after_run, as_attributes, before_run
from biasvar._simulate.workers import Pool, Unfaithful
from biasvar._text.progress import notebook_progress
from biasvar._user_code.functions import exits_as_errors, modules_beside


def run(
    config: Config,
    *,
    output: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    jobs: int | None = None,
    figures: bool = True,
    overwrite: bool = False,
    scheduler: Any = None,
    allow_import: Sequence[str] = (),
    progress: Callable[[int, int], None] | None = None,
) -> xr.DataTree:
    """Simulate an experiment, check it against theory, and return the result as an `xarray.DataTree`.

    Args:
        config: a YAML file, a mapping with the same keys, or an `Experiment`.
        output: a folder for the result files, the figures and the checkpoint. Without it nothing is written.
        overrides: dotted keys to set, as `{"noise.sigma": 2}` or `["noise.sigma=2"]`.
        jobs: local workers; every core by default. The numbers do not depend on it.
        figures: whether to draw the figures that suit the experiment into `output`.
        overwrite: replace another study in `output`, and files of your own that have the names of outputs.
        scheduler: a Dask scheduler's address, a cluster object, or a `distributed.Client`.
        allow_import: modules besides `sklearn` from which the config may name a class or a function. They may
            lie beside the config.
        progress: called with the fits done and the fits planned. Without it, a long run in a notebook shows a bar.

    Raises:
        InputError: the config or the folder cannot be used. Nothing was run.
        RunError: the run could not finish. The same call continues it.
    """
    return run_and_amend(
        config,
        output=output,
        overrides=overrides,
        jobs=jobs,
        figures=figures,
        overwrite=overwrite,
        scheduler=scheduler,
        allow_import=allow_import,
        progress=progress,
    )


def run_and_amend(
    config: Config,
    *,
    output: str | os.PathLike[str] | None,
    overrides: Mapping[str, Any] | Sequence[str],
    jobs: int | None,
    figures: bool,
    overwrite: bool,
    progress: Callable[[int, int], None] | None,
    scheduler: Any = None,
    allow_import: Sequence[str] = (),
    amend: Callable[[xr.DataTree], None] | None = None,
) -> xr.DataTree:
    """Do as `run` does, and let `amend` add to the result before it is stored."""
    if jobs is not None and (
        isinstance(jobs, bool) or not isinstance(jobs, int) or (jobs < 1 and jobs != -1)
    ):
        raise InputError(f"jobs is {jobs!r}. Give the number of workers, 1 or more.")
    modules = [allow_import] if isinstance(allow_import, str) else allow_import
    with contextlib.ExitStack() as stack:
        stack.enter_context(warning_settings_kept())
        stack.enter_context(single_threaded)
        stack.enter_context(exits_as_errors())
        progress = progress or stack.enter_context(notebook_progress())

        # Plan every cell. Bad input is refused here, before anything is written.
        study = study_of(config, overrides)
        stack.enter_context(modules_beside(study.folder, modules))
        plan = make_plan(study, modules)
        identities = [Identity(cell) for cell in plan.cells]
        before = before_run(plan) + outdated_modules(identities)
        _warn(before)

        # Find the work that the folder already holds.
        contents, folder, checkpoints = manifest(plan, identities), None, None
        if output is None:
            cells = [CellState(cell) for cell in plan.cells]
        else:
            folder = stack.enter_context(Folder(Path(output), overwrite=overwrite, figures=figures))
            checkpoints = Checkpoints(folder, contents)
            cells = checkpoints.load(plan, identities)

        # Simulate the rest. Workers start only if there is something to replay or to simulate.
        idle = all(cell.finished for cell in cells) and not (checkpoints and checkpoints.to_replay)
        pool = Pool() if idle else pool_for(plan.cells, jobs, scheduler)
        if not _simulate(cells, pool, checkpoints, progress):
            _simulate(cells, Pool(), checkpoints, progress)

        # Put the cells together, and store the result.
        problems, left_out = problem_group(cells)
        after = after_run(cells) + left_out
        _warn(after)
        result = result_tree(plan.study, cells, problems, contents | as_attributes(before + after))
        if amend:
            amend(result)
        if folder and checkpoints:
            folder.write(result)
            checkpoints.mark(finished=True)
            if figures:
                from biasvar.plots._saving import figure_files

                folder.write_figures(figure_files(result))
    return result


def _simulate(
    cells: list[CellState],
    pool: Pool,
    checkpoints: Checkpoints | None,
    progress: Callable[[int, int], None] | None,
) -> bool:
    """Run the cells to their end, and close the pool. Return False if its workers cannot run the user's code."""
    try:
        # `single_threaded` is entered again, for the libraries that building the estimators has loaded.
        with contextlib.closing(pool), single_threaded:
            if checkpoints:
                checkpoints.replay(pool)
            for under_way, done, total in Schedule(cells, pool).run():
                if checkpoints:
                    checkpoints.note(under_way)
                if progress:
                    progress(done, total)
    except Unfaithful as reason:
        warnings.warn(
            f"{reason}, so the run stays in this process, on one core", BiasvarWarning, stacklevel=4
        )
        for cell in cells:
            cell.restart()
        return False
    finally:
        if checkpoints:
            checkpoints.note(cells)
            checkpoints.save()
    return True


def _warn(messages: list[BiasvarWarning]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=4)  # at the caller of `run`
