"""Users' own functions and models: naming them in a config, calling them, and sending them to workers."""
