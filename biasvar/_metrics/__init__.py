"""Metrics: what the simulation estimates, each with its Monte Carlo standard error (MCSE).

A `Subject` is one estimator in one cell, with the `Scoring` that suits its family (`subject.py`). During the run,
`Observer`s reduce each batch of its fits to accumulators, which merge across batches and workers (`observers.py`).
At the end, each `Metric` reads its estimate from those totals (`base.py`). `registry.py` lists the metrics, and the
other files each define a group of them. Nothing here imports theory.
"""
