"""Locking a contract, and the supervisor that runs one attempt of it in stages."""
