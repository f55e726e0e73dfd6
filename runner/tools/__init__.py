"""Finds and pins the programs that a run depends on."""
