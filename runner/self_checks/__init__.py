"""Checks of the machine, the sandbox, the scorer and stored results."""
