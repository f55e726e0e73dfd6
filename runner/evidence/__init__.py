"""Run folders, their seals, the ledger, and recovery after a crash."""
