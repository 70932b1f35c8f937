"""Estimators that set coefficients to exactly 0, by compiled loops: the lasso, the elastic net and stepwise."""
