"""From sealed runs to a report: finding and auditing them, the statistics, and each output format."""
