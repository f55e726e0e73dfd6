"""What the tools and the model really are, against what a contract pins."""
