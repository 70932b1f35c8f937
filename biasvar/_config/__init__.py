"""Configs: from YAML or Python to validated settings for every cell of a study."""

from biasvar._config.experiment import Experiment, as_experiment
from biasvar._config.settings import Settings

__all__ = ["Experiment", "Settings", "as_experiment"]
