"""Test reports, scope and the five gates."""
