"""A result, where simulation and reporting meet: saving it, opening it, reading it and ranking its estimators."""
