"""A result's tables: those that a user asks for (`chosen`), and those of a report (`standard`)."""
