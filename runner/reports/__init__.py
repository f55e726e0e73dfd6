"""Statistics over sealed runs, each output format, and showing, reviewing and packing results."""
