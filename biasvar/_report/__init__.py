"""What people read of a result: its summary, its tables and its page."""
