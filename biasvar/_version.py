"""The three version numbers of biasvar."""

__version__ = "2.0.0"

# The layout of result.nc. Raising it needs a migration in _results/migration.py.
FORMAT_VERSION = 1

# Raise it whenever a config would draw or accumulate other bits, so that old checkpoints are not mixed in.
NUMBERS_VERSION = 8
