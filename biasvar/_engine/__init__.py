"""The simulation: blocks of replicates, the moments that they return, and the workers that run them."""
