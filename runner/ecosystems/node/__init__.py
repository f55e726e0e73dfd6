"""Node projects."""
