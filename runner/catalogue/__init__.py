"""Finds a task by its path or name, and makes it ready on this machine."""
