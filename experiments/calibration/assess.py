"""Measure how often the advice of `assess` is wrong, on tall, nearly square and wide tables.

    python -m experiments.calibration.assess [--tables 100] [--replicates 500] [--shapes SHAPE ...]

Each table has correlated normal inputs and a known truth, so the errors of the two fits that `assess` prints are known
exactly, for each aim. Advice is wrong if the advised fit has over 10% more error than the other on that very table.
"Either" is wrong if one of them has. The output is a Markdown table. It also gives ridge's error over least squares'
where ridge was advised, as a geometric mean, and how often always keeping least squares would be wrong.
The shapes "binary" and "counts" are of logistic and Poisson models, where the baseline is maximum likelihood or
Firth's estimate.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg, special

import biasvar
from biasvar._assess import study

MARGIN = 1.1
ADVICE = ("ridge", "least squares", "either", "undecided")
# Rows and inputs. Each table draws one pair, a correlation of neighbouring inputs, and a ratio of signal to noise.
SHAPES = {
    "tall": [(13, 4), (30, 10), (100, 10), (200, 3)],
    "nearly square": [(20, 15), (20, 18), (20, 19), (40, 36)],
    "wide": [(20, 22), (20, 40), (30, 60)],
    "binary": [(40, 3), (60, 8), (100, 10), (200, 5)],
    "counts": [(20, 8), (40, 3), (60, 8), (100, 10)],
}
CORRELATIONS = (0, 0.5, 0.95)
SIGNALS = (0.2, 1, 5, 50)
# For counts, the variance of the log of the mean, and the mean at the centre.
COUNT_SIGNALS, MEAN_COUNTS = (0.05, 0.2, 1), (1, 5, 100)


def one_table(rng, rows, inputs):
    """Return, for each aim, the advice and the true error of ridge over that of least squares."""
    covariance = linalg.toeplitz(rng.choice(CORRELATIONS) ** np.arange(inputs))
    theta = rng.standard_normal(inputs)
    theta *= np.sqrt(rng.choice(SIGNALS) / (theta @ covariance @ theta))
    x = rng.multivariate_normal(np.zeros(inputs), covariance, rows)
    y = x @ theta + rng.standard_normal(rows)
    assessment = biasvar.assess(pd.DataFrame(x).add_prefix("x").assign(y=y), response="y", jobs=1)

    standardised = (x - x.mean(axis=0)) / x.std(axis=0)
    determined = linalg.orth(standardised.T)  # the coefficients' error counts only these directions

    def errors(slopes):
        intercept, miss = y.mean() - x.mean(axis=0) @ slopes, slopes - theta
        return {
            "coefficients": np.sum((miss * x.std(axis=0) @ determined) ** 2),
            "own_rows": 1 + np.mean((intercept + x @ miss) ** 2),
            "new_rows": 1 + intercept**2 + miss @ covariance @ miss,
        }

    ols, ridge = (errors(assessment.estimates[fit].to_numpy()) for fit in ("ols", "ridge"))
    return [(aim, advice, ridge[aim] / ols[aim]) for aim, advice in assessment.advice.items()]


def one_likelihood_table(rng, rows, inputs, family):
    """Return the same for a binary response or for counts, whose predictions are scored by their deviance."""
    covariance = linalg.toeplitz(rng.choice(CORRELATIONS) ** np.arange(inputs))
    theta = rng.standard_normal(inputs)
    signals = SIGNALS[:-1] if family == "binomial" else COUNT_SIGNALS
    theta *= np.sqrt(rng.choice(signals) / (theta @ covariance @ theta))
    x, new = (rng.multivariate_normal(np.zeros(inputs), covariance, count) for count in (rows, 20_000))
    if family == "binomial":
        y = rng.binomial(1, special.expit(x @ theta))

        def deviance(eta, inputs):
            return np.logaddexp(0, eta) - special.expit(inputs @ theta) * eta
    else:
        level = np.log(rng.choice(MEAN_COUNTS))
        y = rng.poisson(np.exp(level + x @ theta))

        def deviance(eta, inputs):
            # The fit's part is exact. The truth's own is the same for both fits, and is simulated.
            mean = np.exp(level + inputs @ theta)
            drawn = np.random.default_rng(0).poisson(mean, (len(new) // len(mean), len(mean)))
            return special.kl_div(mean, np.exp(eta)) + special.kl_div(drawn, mean).mean()

    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    assessment = biasvar.assess(table, response="y", family=family, jobs=1)
    found = assessment.result["assessment"]

    def errors(fit):
        def error_at(inputs):
            return deviance(found[f"{fit}_intercept"].item() + inputs @ found[fit].values, inputs).mean()

        miss = (found[fit].values - theta) * x.std(axis=0)
        return {"coefficients": miss @ miss, "own_rows": error_at(x), "new_rows": error_at(new)}

    baseline, ridge = map(errors, assessment.cross_validation.index)
    return [
        (aim, advice if advice in ADVICE else "least squares", ridge[aim] / baseline[aim])
        for aim, advice in assessment.advice.items()
    ]


DRAWS = {
    "binary": partial(one_likelihood_table, family="binomial"),
    "counts": partial(one_likelihood_table, family="poisson"),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tables", type=int, default=100, help="of each shape")
    parser.add_argument(
        "--replicates", type=int, default=500, help="for each truth; assess itself takes more"
    )
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    study.LINEAR_REPLICATES = study.LIKELIHOOD_REPLICATES = (arguments.replicates,) * 2
    warnings.simplefilter("ignore", biasvar.BiasvarWarning)

    heads = ["tables", "aim", *ADVICE, "wrong", "always least squares: wrong", "ridge's error where advised"]
    print(f"| {' | '.join(heads)} |\n" + "| --- " * len(heads) + "|")
    for shape in arguments.shapes:
        sizes, draw = SHAPES[shape], DRAWS.get(shape, one_table)
        found = [each for _ in range(arguments.tables) for each in draw(rng, *rng.choice(sizes))]
        for aim, tables in pd.DataFrame(found, columns=["aim", "advice", "ratio"]).groupby("aim", sort=False):
            ridge_loses, ridge_wins = tables.ratio > MARGIN, tables.ratio < 1 / MARGIN
            wrong = (tables.advice.isin(["ridge", "either"]) & ridge_loses) | (
                tables.advice.isin(["least squares", "either"]) & ridge_wins
            )
            shares = [
                *((tables.advice == advice).mean() for advice in ADVICE),
                wrong.mean(),
                ridge_wins.mean(),
            ]
            ratio = np.exp(np.log(tables.ratio[tables.advice == "ridge"]).mean())
            cells = [shape, aim, *(f"{share:.0%}" for share in shares), f"{ratio:.2f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
