"""The studies whose folders tests/stored/folders_1_1.zip holds.

Release 1.1 wrote them by running this file: `python -c "import stored_studies; stored_studies.write('folders')"`.
"""

import numpy as np

import biasvar


def curved(x):
    return np.sin(x[:, 0]) + x[:, 1] ** 2


def spread(x):
    return 1 + np.abs(x[:, 0])


def uniform_rows(rng, n):
    return rng.uniform(-1, 1, (n, 2))


BASE = {
    "replicates": 40,
    "design": {"kind": "gaussian", "n": 12, "dim": 2},
    "truth": {"theta": "equal"},
    "noise": {"sigma": 1},
    "estimators": {"ols": {"kind": "ols"}},
}
STUDIES = {
    "plain": BASE | {"sweep": {"noise.sigma": [1, 2]}},
    "sobol": BASE | {"truth": {"function": curved}},
    "snr": BASE | {"noise": {"snr": 2, "scale": spread}},
    "drawn": BASE
    | {
        "design": {"kind": "function", "function": uniform_rows, "n": 12, "sampling": "random"},
        "noise": {"snr": 2},
    },
}


def write(folder):
    for name, study in STUDIES.items():
        biasvar.run(study, output=f"{folder}/{name}", jobs=1, figures=False)
