import os

import pytest


@pytest.fixture
def seed():
    """Stochastic tests hold on any seed: set BIASVAR_TEST_SEED to try another."""
    return int(os.environ.get("BIASVAR_TEST_SEED", "0"))
