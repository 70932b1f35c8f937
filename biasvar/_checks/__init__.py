"""The checks, where simulation meets theory.

A check (`base.Check`) watches an estimator's fits, and gives a row of evidence for each path value. `registry`
says which checks a family of responses has, and `verdicts` turns all rows of a run into verdicts under one
false-alarm budget. `law`, `subsample` and `statistics` hold what the checks share.
"""
