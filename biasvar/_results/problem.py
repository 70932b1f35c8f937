"""One cell's share of the result's `/problem` group."""

import numpy as np

from biasvar._checks.registry import CHECKS
from biasvar._problems import Problem, Sampler
from biasvar._results.cell import FinishedCell
from biasvar._variables import Variable, Variables, scalars


def problem_variables(cell: FinishedCell) -> Variables:
    problem, signal = cell.job.problem, cell.job.problem.signal
    found = scalars({"n": problem.n, "p": problem.p, "sigma": problem.sigma, "intercept": signal.intercept})
    found |= scalars({"noise_variance": problem.facts.test.noise_variance})
    if (errors := problem.facts.test.noise_errors) is not None:
        found |= scalars({"noise_variance_mcse": np.linalg.norm(errors)})
    found["feature"] = Variable(("coef",), np.array(problem.layout.features.names))
    if cell.precise is not None:
        found |= scalars({"precision_reached": int(cell.precise)})
    if signal.coefficients is not None:
        name, dimension = ("theta_inputs", "input") if signal.on_inputs else ("theta0", "coef")
        found[name] = Variable((dimension,), signal.coefficients)
    if designs := cell.job.designs:
        found["phi"] = Variable(("row", "coef"), designs.phi[0])
        found["singular_values"] = Variable(("direction",), designs.spectrum(False).s[0])
    for check in CHECKS:
        with np.errstate(all="ignore"):
            found |= check.problem_variables(problem, [share.variables for share in cell.shares.values()])
    return found | _from_table(problem) | _first_data_set(problem)


def _from_table(problem: Problem) -> Variables:
    found, design = Variables(), problem.spec.design
    if table := design.table():
        if problem.spec.features or design.scale != "none":
            found["inputs"] = Variable(("row", "input"), table.inputs)
        if table.response is not None:
            found["response"] = Variable(("row",), table.response)
    return found


def _first_data_set(problem: Problem) -> Variables:
    """For figures, where it has few enough dimensions to be drawn."""
    if problem.dim > 1 and problem.p > 2:
        return {}
    first = Sampler(problem).draw(0, 1)
    found = {"sample_y": Variable(("row",), first.y[0, 0])}
    if problem.p <= 2:
        found["sample_phi"] = Variable(("row", "coef"), first.conditions.phi[0])
    if curve := problem.curve:
        found["sample_x"] = Variable(("row",), first.inputs[0, :, 0])
        found["curve_x"] = Variable(("curve",), curve.inputs[:, 0])
        found["curve_phi"] = Variable(("curve", "coef"), curve.phi)
        found["curve_truth"] = Variable(("curve",), curve.truth)
    return found
