"""Turns commits into tasks."""
