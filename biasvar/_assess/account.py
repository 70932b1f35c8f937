"""An account of the data: which rows and columns were used, and what least squares makes of them."""

import xarray as xr

from biasvar._assess.collinearity import exact_groups
from biasvar._assess.fit import TableFit
from biasvar._assess.numerals import joined, number
from biasvar._assess.omitted import Omitted
from biasvar._tables import Table
from biasvar._typeset.phrases import counted, first_few

LISTED = 30
FEW_SPARE_ROWS = 10
HIGH_INFLATION = 10.0
ROUNDING_INFLATION = 1e20


def account(table: Table, fit: TableFit, found: xr.Dataset, omitted: list[Omitted]) -> list[str]:
    rest = " The table of coefficients has them all." if len(fit.names) > LISTED else ""
    remarks = [_rows(table), f"Inputs ({len(fit.names):,}): {first_few(fit.names, LISTED)}.{rest}"]
    if table.codings:
        baselines = joined((f"{each.column}={each.baseline}" for each in table.codings), LISTED)
        remarks.append(f"Coded: each level's coefficient is its difference from {baselines}.")
    by_reason: dict[str, list[str]] = {}
    for name, reason in table.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    remarks += [f"Left out: {', '.join(names)} ({reason})." for reason, names in by_reason.items()]
    remarks += [*_collinearity(fit, found), _noise(fit)]
    if omitted:
        widest = max(omitted, key=lambda each: (len(each.columns), -each.sigma))
        remarks[-1] += f" With {joined(widest.columns)} coded, it would be {number(widest.sigma)}."
    return remarks


def _rows(table: Table) -> str:
    if not table.dropped_rows:
        return f"Rows: {table.rows_kept:,}."
    lacking = joined(f"{gap.column} lacks {gap.missing:,}" for gap in table.gaps) if table.gaps else ""
    dropped = f"Rows: {table.rows_kept:,}, after dropping {table.dropped_rows:,} with missing values"
    return f"{dropped}: {lacking}." if lacking else f"{dropped}."


def _collinearity(fit: TableFit, found: xr.Dataset) -> list[str]:
    undetermined = (
        "The data cannot tell their coefficients apart, so least squares means the solution of least norm, "
        "and the coefficients' error leaves out what the data cannot determine."
    )
    if not fit.spare_rows and len(fit.names) >= fit.rows:
        return [f"Collinear: the inputs as a whole, since there are no more rows than inputs. {undetermined}"]
    groups = exact_groups(fit)
    remarks = [f"Exactly collinear: {'; '.join(map(', '.join, groups))}. {undetermined}"] if groups else []
    factors = found["vif"].to_series().sort_values(ascending=False, kind="stable")
    near = factors[factors.between(HIGH_INFLATION, float("inf"), inclusive="neither")]
    if len(near):
        listed = first_few([f"{name} ({number(factor, 3)})" for name, factor in near.items()], LISTED)
        remarks.append(f"Nearly collinear, with variance inflation factors: {listed}.")
    if near.max() > ROUNDING_INFLATION:
        remarks.append(
            "The first of those differs from a combination of the others only by rounding, which makes least "
            "squares' coefficients meaningless. Leave it out."
        )
    return remarks


def _noise(fit: TableFit) -> str:
    if not fit.spare_rows:
        return (
            "Noise: unknown, since least squares fits these rows exactly. The two values of σ above are the "
            "evidence's estimate, which can be far too low, and the cross-validation error, which tends to be "
            "too high. At new inputs, prediction errors can be much larger than at your rows'."
        )
    rough = ", so few that it and every figure above are rough" if fit.spare_rows < FEW_SPARE_ROWS else ""
    return (
        f"Noise: σ = {number(fit.sigmas[0])}, from the residuals of least squares, with "
        f"{counted(fit.spare_rows, 'degree')} of freedom{rough}."
    )
