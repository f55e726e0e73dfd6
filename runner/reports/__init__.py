"""Figures and a decision from sealed runs, and each format of a report."""
