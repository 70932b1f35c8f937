"""Simulating a study. `biasvar/_run.py` takes six steps, in this order.

1. Plan. `plan.py` turns each cell's settings into a `CellPlan`, with the problem and the estimators that `prepare.py`
   makes ready. `memory.py` and `names.py` refuse a study that is too large, or whose names clash.
2. Resume. `resume.py` finds the work that the output folder (`folder.py`) already holds, and `identity.py` tells
   whether it is the same work.
3. Schedule. `schedule.py` keeps each cell's `CellState`, and hands what is missing to the workers (`workers.py`,
   `cluster.py`), each of which is held to one thread (`threads.py`).
4. Simulate. A worker draws, fits and scores blocks of replicates (`blocks.py`), until the cell has them all or has
   reached its `precision.py`.
5. Collect. `collect.py` turns each estimator's totals into estimates, exact values and evidence for the checks.
6. Store. `tree.py` stacks the cells into one `xarray.DataTree` with its verdicts, `warnings.py` words what the user
   should know of it, and `folder.py` writes it.

`pilot.py` and `draw.py` stop short of a run: the one forecasts its cost, and the other gives one of its data sets.
"""
