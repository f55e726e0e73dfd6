"""Making tasks from history, and checking that they can be trusted."""
