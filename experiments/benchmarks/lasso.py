"""The lasso's speed against scikit-learn's, and against glmnet's if python-glmnet is installed.

    python -m experiments.benchmarks.lasso [PART …]

biasvar's time is that of a whole run on one core: it draws, fits, scores and checks. The others only draw and
fit, at their default tolerances. Prints a Markdown table, and exits with 1 if a target is missed.
"""

import argparse
import importlib.util
import sys
import time
import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LassoCV, lasso_path
from threadpoolctl import threadpool_limits

import biasvar
from biasvar._config import study_of
from biasvar._estimators import Designs
from biasvar._simulate.blocks import batch_of
from biasvar._simulate.plan import make_plan
from experiments.benchmarks.measuring import Figure

ROUNDS, PENALTIES, FOLDS = 3, 50, 10
HAS_GLMNET = importlib.util.find_spec("glmnet") is not None


@dataclass(frozen=True)
class Work:
    """Standard normal inputs and noise, with five coefficients of 1."""

    n: int
    p: int

    @property
    def theta(self):
        return np.where(np.arange(self.p) < 5, 1.0, 0.0)

    @property
    def depth(self):
        return 1e-3 if self.n > self.p else 1e-2

    def study(self, lasso, sampling="fixed"):
        return {
            "design": {"kind": "gaussian", "n": self.n, "dim": self.p, "sampling": sampling},
            "truth": {"theta": self.theta.tolist()},
            "noise": {"sigma": 1},
            "estimators": {"lasso": {"kind": "lasso"} | lasso},
        }


def whole_run(study):
    return lambda count: biasvar.run(study | {"replicates": count}, jobs=1)


def fits_alone(study):
    """Draws and fits as a run does, but scores nothing: the same work as the others'."""
    cell = make_plan(study_of(study)).cells[0]
    lasso, sampler = cell.estimators["lasso"], cell.problem.sampler()
    designs = Designs(sampler.draw(0, 1).conditions.phi)

    def work(count):
        for start in range(0, count, lasso.sizes.batch):
            draws = sampler.draw(start, min(start + lasso.sizes.batch, count))
            lasso.subject.prepared.fit(batch_of(draws, cell.problem, designs, start))

    return work


def glmnet_fortran(phi, y, alphas):
    """One call of the compiled solver, without its Python wrapper's checks and copies of the result."""
    from glmnet._glmnet import elnet

    (n, p), bounds = phi.shape, np.full((2, phi.shape[1]), np.inf, order="F")
    bounds[0] = -np.inf
    method = 1 if p < 500 else 2  # glmnet's own rule: covariance updates, or plain ones
    data = phi.copy(order="F"), y, np.ones(n), np.zeros(1, int), np.ones(p), bounds
    found = elnet(method, 1.0, *data, p + 1, 1.0, alphas, 1e-7, p, len(alphas), False, False, 100_000)
    if found[0] != len(alphas) or found[-1]:
        raise RuntimeError(f"glmnet fitted {found[0]} of {len(alphas)} penalties, with the code {found[-1]}")


def race(name, study, count, rivals):
    """Each rival is a name, a function of a count, that count, and the least ratio that is wanted."""

    def cpu_per_replicate(work, count):
        start = time.process_time()
        work(count)
        return (time.process_time() - start) / count

    entries = [(whole_run(study), count), (fits_alone(study), count // 4)]
    entries += [(work, count) for _, work, count, _ in rivals]
    for work, _ in entries:
        work(2)
    own, fits, *others = np.array([[cpu_per_replicate(*entry) for entry in entries] for _ in range(ROUNDS)]).T
    yield Figure(f"{name}: µs per replicate", 1e6 * np.median(own))
    yield Figure(f"{name}: of that, drawing and fitting", 1e6 * np.median(fits))
    for (rival, _, _, target), theirs in zip(rivals, others, strict=True):
        yield Figure(f"{name}: times faster than {rival}", np.median(theirs / own), at_least=target)
        yield Figure(f"{name}: the same, for drawing and fitting alone", np.median(theirs / fits))


def fixed(work, count, their_count, target):
    phi = np.asfortranarray(biasvar.draw(work.study({}), 0)["phi"].values)
    mean, rng = phi @ work.theta, np.random.default_rng(0)
    alphas = np.abs(mean @ phi).max() / work.n * np.geomspace(1, work.depth, PENALTIES)
    gram = phi.T @ phi if work.n > work.p else False  # on a wide design, it is faster without

    def sklearn_loop(count):
        for y in mean + rng.standard_normal((count, work.n)):
            lasso_path(phi, y, alphas=alphas, precompute=gram, Xy=y @ phi, copy_X=False, check_input=False)

    def glmnet_loop(count):
        for y in mean + rng.standard_normal((count, work.n)):
            glmnet_fortran(phi, y, alphas)

    rivals = [("`lasso_path`", sklearn_loop, their_count, target)]
    if HAS_GLMNET:
        rivals.append(("glmnet's Fortran", glmnet_loop, 2 * their_count, None))
    ours = work.study({"alpha": alphas.tolist()})
    yield from race(f"fixed, n = {work.n}, p = {work.p:,}", ours, count, rivals)


def tuned():
    work, rng = Work(100, 10), np.random.default_rng(0)

    def data_sets(count):
        for phi in rng.standard_normal((count, work.n, work.p)):
            yield phi, phi @ work.theta + rng.standard_normal(work.n)

    def sklearn_loop(count):
        for phi, y in data_sets(count):
            alphas = np.abs(y @ phi).max() / work.n * np.geomspace(1, work.depth, PENALTIES)
            LassoCV(alphas=alphas, cv=FOLDS, fit_intercept=False).fit(phi, y)

    def glmnet_loop(count):
        """The eleven fits alone, without predicting the folds or choosing."""
        for phi, y in data_sets(count):
            alphas = np.abs(y @ phi).max() / work.n * np.geomspace(1, work.depth, PENALTIES)
            for fold in range(FOLDS + 1):
                kept = np.arange(work.n) % FOLDS != fold
                glmnet_fortran(phi[kept], y[kept], alphas)

    rivals = [("`LassoCV`", sklearn_loop, 8, 200)]
    if HAS_GLMNET:
        rivals.append(("glmnet's Fortran", glmnet_loop, 100, None))
    ours = work.study({"tune": {"by": "kfold", "folds": FOLDS}}, "random")
    yield from race("random, n = 100, p = 10, by 10 folds", ours, 2000, rivals)


PARTS = {
    "small": lambda: fixed(Work(100, 10), 40_000, 200, 30),
    "large": lambda: fixed(Work(500, 100), 6000, 100, 4),
    "tuned": tuned,
    "wide": lambda: fixed(Work(100, 1000), 128, 8, None),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := [name for name in names if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}. Choose from: {', '.join(PARTS)}.")
    warnings.filterwarnings("ignore", ".*(did not converge|edge of the grid)")
    print("| what | measured | target |\n| --- | --- | --- |")
    missed = False
    with threadpool_limits(1):
        for figure in (figure for name in names for figure in PARTS[name]()):
            print(figure.row(), flush=True)
            missed |= not figure.met
    if not HAS_GLMNET:
        print("\nglmnet was not timed, since python-glmnet is not installed.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
