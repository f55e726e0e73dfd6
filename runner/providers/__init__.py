"""Pins models and reaches their servers."""
