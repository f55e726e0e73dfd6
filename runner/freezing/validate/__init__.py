"""Runs a commit's tests with and without its fix, to learn what a task can require."""
