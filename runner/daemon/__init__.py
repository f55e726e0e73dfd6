"""Plans, sweeps, the queue and its socket, and dispatch to a cluster."""
