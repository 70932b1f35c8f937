"""Files: the result, its tables, checkpoints, and the folder that holds them."""
