"""Where tasks run: local threads or a dask cluster, on the CPU or a GPU."""
