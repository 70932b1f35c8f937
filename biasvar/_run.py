"""Running an experiment from end to end."""

import contextlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biasvar._common_work import forget_common_work
from biasvar._config import Config, study_of
from biasvar._errors import BiasvarWarning, InputError, warning_settings_kept
from biasvar._simulate.choose_workers import pool_for
from biasvar._simulate.collect import FinishedCell
from biasvar._simulate.folder import Folder
from biasvar._simulate.identity import Identity, manifest, outdated_modules
from biasvar._simulate.plan import Plan, make_plan
from biasvar._simulate.progress_bar import notebook_progress
from biasvar._simulate.resume import Journal
from biasvar._simulate.schedule import CellProgress, Schedule
from biasvar._simulate.threads import single_threaded
from biasvar._simulate.warnings import as_attributes, once_for_all_cells, troubles_in
from biasvar._simulate.workers import Pool
from biasvar._user_code.functions import exits_as_errors, modules_beside

if TYPE_CHECKING:
    import xarray as xr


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
) -> "xr.DataTree":
    """Simulate an experiment, check it against theory, and return the result.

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
    amend: Callable[["xr.DataTree"], None] | None = None,
) -> "xr.DataTree":
    """`run`, in which `amend` may add to the result before it is stored."""
    if jobs is not None and (
        isinstance(jobs, bool) or not isinstance(jobs, int) or (jobs < 1 and jobs != -1)
    ):
        raise InputError(f"jobs is {jobs!r}. Give the number of workers, 1 or more.")
    modules = [allow_import] if isinstance(allow_import, str) else allow_import
    with contextlib.ExitStack() as stack:
        stack.enter_context(warning_settings_kept())
        stack.enter_context(single_threaded)
        stack.enter_context(exits_as_errors())
        stack.callback(forget_common_work)
        progress = progress or stack.enter_context(notebook_progress())
        study = study_of(config, overrides)
        stack.enter_context(modules_beside(study.folder, modules))
        plan = make_plan(study, modules)
        identities = [Identity(cell) for cell in plan.cells]
        plan.warnings.extend(outdated_modules(identities))
        _warn(plan.warnings)
        contents, folder, journal, stored = manifest(plan, identities), None, None, []
        if output is not None:
            folder = stack.enter_context(Folder(Path(output), overwrite=overwrite, figures=figures))
            journal = Journal(folder, contents)
            stored = journal.stored(plan, identities)
        # Workers start only if there is something to replay or to simulate.
        idle = bool(stored) and all(cell.progress().finished and not cell.first_blocks for cell in stored)
        with contextlib.closing(Pool() if idle else pool_for(plan, jobs, scheduler)) as pool:
            cells = (
                journal.resume(stored, pool) if journal else [CellProgress.fresh(cell) for cell in plan.cells]
            )
            _simulate(cells, pool, journal, progress)
        _warn(troubles := _troubles(cells))
        result = _result(plan, cells, contents, plan.warnings + troubles)
        if amend:
            amend(result)
        if folder and journal:
            folder.write(result)
            journal.mark(finished=True)
            if figures:
                from biasvar.plots._saving import figure_files

                folder.write_figures(figure_files(result))
    return result


def _simulate(
    cells: list[CellProgress],
    pool: Pool,
    journal: Journal | None,
    progress: Callable[[int, int], None] | None,
) -> None:
    caps = {cell: cell.plan.looks[-1] * len(cell.work) for cell in cells}
    counted = {cell: caps[cell] if cell.finished else cell.fits_done for cell in cells}
    done, total = sum(counted.values()), sum(caps.values())
    try:
        # Entered again, for the libraries that building the estimators has loaded.
        with single_threaded:
            for under_way in Schedule(cells, pool).run():
                if journal:
                    journal.note(under_way)
                for cell in under_way:
                    done -= counted[cell]
                    counted[cell] = caps[cell] if cell.finished else cell.fits_done
                    done += counted[cell]
                if progress:
                    progress(done, total)
    finally:
        if journal:
            journal.note(cells)
            journal.save()


def _troubles(cells: list[CellProgress]) -> list[BiasvarWarning]:
    found = once_for_all_cells((cell.plan.name, troubles_in(cell.shares())) for cell in cells)
    if capped := [cell.plan.name or "the only cell" for cell in cells if cell.plan.goal and not cell.precise]:
        found.append(
            BiasvarWarning(
                f"the cap on replicates was hit before the precision was reached, in: {'; '.join(capped)}"
            )
        )
    return found


def _warn(messages: list[BiasvarWarning]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=4)


def _result(
    plan: Plan, cells: list[CellProgress], contents: dict[str, Any], troubles: list[BiasvarWarning]
) -> "xr.DataTree":
    from biasvar._simulate.tree import result_tree  # xarray loads late, so that bad input is refused at once

    finished = [
        FinishedCell(
            job=cell.plan.job, shares=cell.shares(), precise=cell.precise if cell.plan.goal else None
        )
        for cell in cells
    ]
    looks = max(len(cell.looks) for cell in plan.cells)
    return result_tree(
        plan.study,
        finished,
        looks=looks,
        left_out=plan.left_out,
        attributes=contents | as_attributes(troubles),
    )
