"""Metrics: what the simulation estimates, each with its Monte Carlo standard error (MCSE).

A `Subject` is one estimator in one cell. Its fits to a batch are scored against the truth as `ScoredFits`.
Observers reduce those to accumulators, which merge across batches and workers, and each `Metric` reads its
estimate from the merged `Totals`. `registry.py` lists the metrics. Nothing here imports theory.
"""
