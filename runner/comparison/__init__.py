"""`compare`: from a repository and some agents to a decision. Start with `command.py`."""
