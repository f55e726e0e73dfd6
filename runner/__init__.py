"""Replay tasks from Git history against a sandboxed coding agent."""
