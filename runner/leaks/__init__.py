"""Finds and hides copies of a task's fix that an agent could read."""
