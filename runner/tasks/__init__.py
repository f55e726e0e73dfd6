"""A task on disk, and its prompt."""
