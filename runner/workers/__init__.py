"""The processes that run attempts for a sweep or the daemon, here or on a Dask cluster."""
