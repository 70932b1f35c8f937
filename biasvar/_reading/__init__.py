"""Reading a result: its parts, its tables and its rankings. Nothing here computes with the problem itself."""
