"""Tells a fair task from an unfair one, and mends its prompt."""
