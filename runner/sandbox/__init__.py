"""Profiles compiled to launches, the two back ends, and the probes that check them."""
