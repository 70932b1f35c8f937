"""Simulating a study: planning its cells, running their blocks on workers, and collecting the result."""
