"""Which least squares a ridge estimator's gain is measured from."""

import numpy as np
import xarray as xr

from biasvar._reading.catalogue import MAIN_LOSS, VS_OLS
from biasvar._reading.parts import by_cell_and_point, config, group


def other_ols(result: xr.DataTree, name: str) -> str:
    """Words for that least squares, if the config lists only other ones. Otherwise, nothing.

    It has the ridge estimator's own intercept and features, whatever the listed ones have.
    """
    own, specs = group(result, f"estimators/{name}"), config(result)["estimators"]
    listed = {
        other: node.to_dataset()
        for other, node in result["estimators"].children.items()
        if node.attrs["kind"] == "ols"
    }
    if MAIN_LOSS + VS_OLS not in own or not listed or any(_is_rival(listed[each], own) for each in listed):
        return ""
    traits = []
    if any(listed[each].attrs["intercept"] != own.attrs["intercept"] for each in listed):
        traits.append("with a free intercept" if own.attrs["intercept"] else "without a free intercept")
    if any(specs[each].get("features") != specs[name].get("features") for each in listed) or not traits:
        traits.append("on the same features")
    return f"OLS {' and '.join(traits)}, not the listed one"


def _is_rival(listed: xr.Dataset, own: xr.Dataset) -> bool:
    """By their errors, since a sweep can change either's settings from cell to cell."""
    loss, gap = (by_cell_and_point(own, name) for name in (MAIN_LOSS, MAIN_LOSS + VS_OLS))
    with np.errstate(invalid="ignore"):
        differs = np.abs(loss - gap - by_cell_and_point(listed, MAIN_LOSS)) > 1e-6 * (
            np.abs(loss) + np.abs(gap)
        )
    return not (differs & (by_cell_and_point(own, "failed") == 0)).any()
