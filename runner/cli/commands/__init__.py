"""The commands, by job. Each parses its arguments, calls one use case, and prints."""
