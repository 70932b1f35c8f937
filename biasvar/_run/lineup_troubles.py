"""Warnings that can be given before a cell runs, from its problem and its estimators."""

from biasvar._run.lineup import Lineup
from biasvar._run.troubles import Troubles


def troubles_ahead(lineup: Lineup) -> Troubles:
    found = {("noise", f"draws {index}"): text for index, text in enumerate(lineup.problem.warnings)}
    for name, entrant in lineup.listed.items():
        found |= {(name, str(index)): text for index, text in enumerate(entrant.fitter.warnings)}
        if entrant.fitter.intercept and (drowned := entrant.designs.drowned_columns):
            found[name, "offset"] = (
                f"column {drowned[0] + 1} varies by less than 1e-15 of its size, so the fits and the exact values "
                "take it for a constant. If it is none, subtract its offset"
            )
    return found | _unlike_coefficients(lineup)


def _unlike_coefficients(lineup: Lineup) -> Troubles:
    """A free intercept takes the place of a constant feature, which the other estimators count as a coefficient."""
    problem = lineup.problem
    fitters = {
        name: each.fitter
        for name, each in lineup.listed.items()
        if each.problem is problem and each.fitter.has_coefficients
    }
    counting = [name for name, fitter in fitters.items() if not fitter.intercept]
    if problem.constant is None or problem.facts.theta is None or not counting:
        return {}
    warning = (
        f"its free intercept replaces the constant feature, which {counting[0]} counts as a coefficient, so their "
        "coefficient errors cannot be compared. Compare their prediction errors, or give both a free intercept"
    )
    return {(name, "constant"): warning for name, fitter in fitters.items() if fitter.intercept}
