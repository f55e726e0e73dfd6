"""The conformance kit: probes that show what a sandbox really allows."""
