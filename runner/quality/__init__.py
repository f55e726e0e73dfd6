"""What a patch is like beyond the five gates."""
