"""The stages of an attempt. Each takes typed values and returns one, or raises `Stop`."""
