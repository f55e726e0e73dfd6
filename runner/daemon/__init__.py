"""The queue, its socket and its client."""
