"""SWE-bench instances, predictions and reports, in and out."""
