"""Simulating a study. `biasvar/_run.py` takes these steps in order:

1. `plan.py` turns each cell's settings into a `CellPlan`, with the estimators that `prepare.py` makes ready.
2. `resume.py` finds the work that the output folder already holds, and gives each cell a `CellState` (`state.py`).
3. `schedule.py` hands the missing blocks of replicates (`blocks.py`) to the workers (`workers.py`).
4. `collect.py` turns each estimator's totals into estimates, exact values and evidence for the checks.
5. `tree.py` stacks the cells into one `xarray.DataTree`, and `folder.py` writes it as result.nc.
"""
