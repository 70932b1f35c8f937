"""A whole study: the one place where simulation meets theory."""
