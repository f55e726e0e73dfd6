"""Builds a task's dependencies once, and shares them between tasks."""
