"""One module for each sandbox back end."""
