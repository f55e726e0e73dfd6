"""Probes that show what a sandbox really allows."""
