"""Estimators whose code comes from outside biasvar: plain functions, and models with `fit` and `predict`.

function.py and model.py are the two kinds of entry, on the shared keys of base.py. Both reduce their code to calls
that return an `Answer` (answers.py), and fitting.py makes those calls for one replicate at a time.
"""
