"""Saves figures as the bytes of files, and decides which figures a result gets by default.

The same result always gives the same bytes.
"""

import importlib
import inspect
import io
from collections.abc import Callable, Collection, Sequence
from types import ModuleType
from typing import Any

import xarray as xr
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from biasvar._errors import InputError
from biasvar._results.parts import cell_count, swept, whole
from biasvar._text.names import FIGURES, FORMATS
from biasvar.plots import _styles
from biasvar.plots._curves import errors_differ
from biasvar.plots._panels import caption
from biasvar.plots._subset import Subset, has_path, require_one_of

# Neither a date nor a version goes into a file.
_NO_METADATA: dict[str, dict[str, None]] = {
    "png": {"Software": None},
    "pdf": {"Creator": None, "Producer": None, "CreationDate": None},
    "svg": {"Creator": None, "Date": None},
}
# Of a larger sweep, the other figures would show only an arbitrary few cells.
_MANY_CELLS = 50
_OVERVIEWS = ("tradeoff", "agreement", "comparison", "losses", "metrics", "coverage", "curves", "nested_loop")
# These have a panel for each estimator's fit, which says nothing where only the intervals differ.
_OF_FITS = ("tradeoff", "dartboard", "fits", "pointwise", "training")


def _module(name: str) -> ModuleType:
    """Return the module of a figure, which has a function of the figure's name and `suits`."""
    return importlib.import_module(f"biasvar.plots._{name}")


def suitable(result: xr.DataTree) -> list[str]:
    """Return the figures that have something to say about this study. Some others can still be drawn."""
    names, chosen = _OVERVIEWS if cell_count(result) > _MANY_CELLS else FIGURES, Subset(result)
    found = [name for name in names if _module(name).suits(chosen)]
    single_fits = len(chosen.names) > 1 and not chosen.having(has_path)
    if "coverage" in found and single_fits and not errors_differ(chosen):
        return [name for name in found if name not in _OF_FITS]
    return found


def render(
    result: xr.DataTree,
    name: str,
    format: str,
    *,
    dpi: float | None = None,
    style: str = "paper",
    **options: Any,
) -> bytes:
    """Return one figure as the content of a file. `options` are those of its function."""
    require_one_of("figure", name, FIGURES)
    require_one_of("format", format, FORMATS)
    return _rendered(result, name, [format], dpi, style, options)[0][format]


def captioned(result: xr.DataTree, name: str, format: str) -> tuple[bytes, str]:
    """Return one figure as the content of a file, and the plain text that its caption must add, which may be empty."""
    contents, notes = _rendered(result, name, [format], None, "paper", {})
    return contents[format], notes


def _rendered(
    result: xr.DataTree, name: str, formats: list[str], dpi: float | None, style: str, options: dict[str, Any]
) -> tuple[dict[str, bytes], str]:
    """Draw a figure once, and return its bytes in each format, and its caption."""
    contents = {}
    with _styles.RC_LOCK, _styles.style(style):
        figure = Figure()
        drawn = getattr(_module(name), name)(result, figure, **options)
        _fix_layout(figure)
        for format in formats:
            content = io.BytesIO()
            figure.savefig(content, format=format, dpi=dpi, metadata=_NO_METADATA[format])
            contents[format] = content.getvalue()
    return contents, caption(drawn)


def _fix_layout(figure: Figure) -> None:
    """Lay the figure out for the last time, and round the panels' positions.

    The last digits that the engine finds vary from run to run, and would reach the bytes of a file.
    """
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    for ax in figure.axes:
        ax.set_position(Bbox(ax.get_position(original=True).get_points().round(5)))


def figure_files(
    result: xr.DataTree,
    names: Sequence[str] | None = None,
    formats: Sequence[str] = ("png",),
    *,
    style: str = "paper",
    tell: Callable[[str], None] | None = None,
    **options: Any,
) -> dict[str, bytes]:
    """Return the named figures, or those that suit, as bytes under their paths in an output folder.

    Each figure gets the `options` that its function has. Without names, only those that can follow all are drawn.
    `tell` is given a line with each caption.
    """
    chosen = list(dict.fromkeys(names or _following(result, options)))
    for option in options:
        if not any(option in _options_of(name) for name in chosen):
            having = ", ".join(name for name in FIGURES if option in _options_of(name))
            flag = "--estimator" if option == "estimators" else f"--{option}"
            raise InputError(f"{flag} does not apply to {' or '.join(chosen)}. It does to: {having}.")
    files, refusals = dict[str, bytes](), list[InputError]()
    for name in chosen:
        own = {option: value for option, value in options.items() if option in _options_of(name)}
        try:
            contents, notes = _rendered(result, name, list(dict.fromkeys(formats)), None, style, own)
        except InputError as refusal:
            if names or not options:
                raise
            refusals.append(refusal)
        else:
            files |= {f"figures/{name}.{format}": content for format, content in contents.items()}
            if tell and notes:
                tell(f"{name}: {notes}")
    if refusals and not files:
        raise refusals[0]
    return files


def _options_of(name: str) -> Collection[str]:
    return inspect.signature(getattr(_module(name), name)).parameters


def _following(result: xr.DataTree, options: dict[str, Any]) -> list[str]:
    """Return the figures that suit the result and have all these options.

    For a metric or an axis, first comes the figure that can show any metric along it, since its refusal says most.
    """
    # Whoever asks for single data sets wants each figure that can show them.
    candidates = FIGURES if "replicates" in options else suitable(result)
    fitting = [name for name in candidates if options.keys() <= set(_options_of(name))]
    keys = swept(whole(result))
    general = "curves" if options.get("along", next(iter(keys), None)) in keys else "metrics"
    if options.keys() & {"metric", "along"} and options.keys() <= set(_options_of(general)):
        return [general, *fitting]
    if not fitting:
        raise InputError(
            f"no figure that suits this result takes {' with '.join(options)}. Name one with --figure."
        )
    return fitting
