"""Long runs of ridge against other libraries, and very large studies. Run it on an idle machine with two cores.

    python -m experiments.benchmarks.speed [PART …]

Prints a Markdown table, and exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from experiments.benchmarks.measuring import Figure, command, in_fresh_process, in_turn, reported

EXAMPLE = Path(__file__).parents[1] / "reference.yaml"
PATH = {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": {"log": [1e-3, 1e3], "num": 50}}}
ROUNDS = 3


def study(n=100, p=10, sampling="fixed", estimators=PATH, **more):
    design = {"kind": "gaussian", "n": n, "dim": p, "sampling": sampling}
    return {
        "design": design,
        "truth": {"theta": "equal"},
        "noise": {"sigma": 1.1},
        "estimators": estimators,
        **more,
    }


def whole_run(settings, count):
    import biasvar

    return lambda count: biasvar.run(settings | {"replicates": count}, jobs=1), count


def peer(name, settings, count):
    from experiments.benchmarks import peers

    return partial(getattr(peers, name), settings), count


def timed_in_turn(rivals):
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        return in_turn(rivals, ROUNDS)


def race(settings, count, **peer_counts):
    """Microseconds per replicate of a whole run on one core, and each peer's time over that."""
    peers = [peer(name, settings, count) for name, count in peer_counts.items()]
    ours, *theirs = timed_in_turn([whole_run(settings, count), *peers])
    return 1e6 * np.median(ours), *(np.median(each / ours) for each in theirs)


def path(name, settings, count, target, **peer):
    micros, sklearn = race(settings, count, **peer)
    yield Figure(f"{name}: µs per replicate", micros)
    yield Figure(f"{name}: times faster than scikit-learn", sklearn, at_least=target)


def small():
    yield from path("fixed, n = 100, p = 10", study(), 3_000_000, 12, multi_output_ridge=50_000)


def large():
    yield from path("fixed, n = 1000, p = 100", study(1000, 100), 400_000, 8, multi_output_ridge=4000)


def random():
    yield from path("random, n = 100, p = 10", study(sampling="random"), 100_000, 12, sklearn_loop=2000)


def tuning():
    for rule, target in (("loo", 1.5), ("gcv", 6)):
        estimators = {rule: PATH["ridge"] | {"kind": "tuned_ridge", "by": rule}}
        yield Figure(
            f"{rule}: times faster than RidgeCV",
            race(study(estimators=estimators), 400_000, ridge_cv=80_000)[1],
            at_least=target,
        )


def mlxtend():
    import biasvar
    from experiments.benchmarks import peers

    settings = study(estimators={"ols": PATH["ols"]})
    ols, theirs = biasvar.run(settings)["estimators/ols"], peers.mlxtend_decomposition(settings, 1000)
    for metric, value in zip(("pred_bias2", "pred_variance"), theirs, strict=True):
        for source, number in (
            ("exact", ols[f"{metric}_exact"]),
            ("biasvar", ols[metric]),
            ("its MCSE", ols[f"{metric}_mcse"]),
            ("mlxtend", value),
        ):
            yield Figure(f"OLS `{metric}`, {source}", float(number))
    yield Figure("OLS: times faster than mlxtend", race(settings, 1_000_000, mlxtend_decomposition=1000)[1])


def example(*settings, jobs=1):
    """Return a command line that runs the reference study, so changed, into a new folder."""
    options = [f"--set={setting}" for setting in settings]
    return ["run", EXAMPLE, "-o", tempfile.mkdtemp(), "-j", jobs, "--no-figures", *options]


def scale():
    short, long = (command(example(f"replicates={count}")) for count in (1e7, 1e8))
    yield Figure("10⁸ replicates of the example on one core, s", long.seconds)
    yield Figure("10⁸ replicates, MB", long.megabytes, at_most=500)
    yield Figure("10⁸ over 10⁷ replicates, time", long.seconds / short.seconds, at_most=11)
    yield Figure("10⁸ over 10⁷ replicates, memory", long.megabytes / short.megabytes, at_most=1.1)
    big = command(
        example("design.n=10000", "design.dim=1000", "truth.theta=equal", "replicates=10000", jobs=2)
    )
    yield Figure("n = 10,000, p = 1,000, 50 penalties, R = 10,000, s", big.seconds)
    yield Figure("the same, MB", big.megabytes, at_most=2000)


PARTS = {part.__name__: part for part in (small, large, random, tuning, mlxtend, scale)}


def _figures(name):
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        return list(PARTS[name]())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    wanted = parser.parse_args().parts or PARTS
    for unknown in set(wanted) - PARTS.keys():
        parser.error(f"there is no part '{unknown}'. Choose from: {', '.join(PARTS)}.")
    return reported(figure for name in PARTS if name in wanted for figure in in_fresh_process(_figures, name))


if __name__ == "__main__":
    sys.exit(main())
