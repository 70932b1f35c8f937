"""Configs: from YAML or Python to validated settings for every cell of a study.

`yaml_text` reads a file as plain data. A `Study` crosses its `sweeps` into cells, and validates each as `Settings`.
Users hold it as an `Experiment`. Reading a config imports none of a user's code.
"""

from biasvar._config.experiment import Config, Experiment, study_of
from biasvar._config.settings import Settings
from biasvar._config.study import Cell, Study

__all__ = ["Cell", "Config", "Experiment", "Settings", "Study", "study_of"]
