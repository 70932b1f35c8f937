"""Checks: exact tests of simulated moments against theory, and verdicts under one false-alarm budget."""
