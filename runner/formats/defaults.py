"""Defaults that `--help` shows. They stand apart from the models so that showing them loads none."""

REPEAT = 3
TEST_TIMEOUT_SECONDS = 600
MAX_AGENTS = 8
MAX_TASKS = 200
PAUSE_AFTER = 3
PER_SERVER = 1
"""A server that queues requests would count one agent's wait against its time limit."""
