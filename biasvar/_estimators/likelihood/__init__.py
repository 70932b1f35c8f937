"""Fits to binomial and Poisson responses: maximum likelihood, Firth's estimator, and penalised likelihood."""
