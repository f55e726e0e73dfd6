"""Every stored format, its strict loading, and the errors that the layers share."""
