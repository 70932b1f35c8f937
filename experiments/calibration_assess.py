"""How far the standard error of `assess`'s cross-validated difference can be trusted.

    python experiments/calibration_assess.py [--tables 300]

Draws tables with correlated normal inputs, so the error on new rows of each table's two fits is known exactly.
Prints a Markdown table: how often the 95% interval covers their true difference, and how often the answer calls a
gain or a loss clear when the true difference has the other sign.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import linalg

from biasvar._assess import observed
from biasvar._assess.fit import fit_table
from biasvar._assess.gains import validated_gain
from biasvar._tables import read_table

# rows, inputs, the correlation of neighbouring inputs, and the signal's variance over the noise's
SETTINGS = [(13, 4, 0.95, 20), (30, 15, 0.5, 1), (100, 10, 0.9, 1), (100, 10, 0, 0.1), (200, 3, 0, 5)]


def one_table(rng, rows, inputs, rho, snr):
    """Whether the interval covers, and whether a clear verdict is wrong."""
    covariance = linalg.toeplitz(float(rho) ** np.arange(inputs))
    theta = rng.standard_normal(inputs)
    theta *= np.sqrt(snr / (theta @ covariance @ theta))
    x = rng.multivariate_normal(np.zeros(inputs), covariance, rows)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x @ theta + rng.standard_normal(rows))
    fit = fit_table(read_table(frame, response="y"), "table")
    errors = observed.cross_validation(observed.on_response(fit, "y"))
    gain, _ = validated_gain(errors, rows)
    ols, ridge = (
        intercept**2 + (slopes - theta) @ covariance @ (slopes - theta)
        for intercept, slopes in map(fit.in_table_units, (0, fit.alpha))
    )
    true_gain = (ols - ridge) / errors.loc["ols", "mse"]
    return gain.low <= true_gain <= gain.high, gain.sign * true_gain < 0


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tables", type=int, default=300, help="for each setting")
    count, rng = parser.parse_args().tables, np.random.default_rng(0)
    print("| rows | inputs | ρ | signal to noise | covered | clear but wrong |\n" + "| --- " * 6 + "|")
    for setting in SETTINGS:
        covered, wrong = np.mean([one_table(rng, *setting) for _ in range(count)], axis=0)
        print(f"| {' | '.join(map(str, setting))} | {covered:.0%} | {wrong:.1%} |")


if __name__ == "__main__":
    main()
