"""A model that holds a run in the middle for as long as a file exists, so that kills need no lucky timing."""

import multiprocessing
import os
import time
from pathlib import Path

import numpy as np

STALL, CRASH = Path("stall"), Path("crash")


class Stalling:
    fits = 0  # on this worker

    def fit(self, phi, y):
        if multiprocessing.parent_process():  # the caller's own trial must go through
            Stalling.fits += 1
            if CRASH.exists():
                os._exit(1)
            while Stalling.fits > 100 and STALL.exists():
                Path(f"{os.getpid()}.pid").touch()
                time.sleep(0.05)
        self.coef_ = np.linalg.lstsq(phi, y)[0]

    def predict(self, phi):
        return phi @ self.coef_


def stalling_config():
    estimators = {"ols": {"kind": "ols"}, "slow": {"kind": "sklearn", "class": "stalling.Stalling"}}
    return {"replicates": 600, "estimators": estimators}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found
