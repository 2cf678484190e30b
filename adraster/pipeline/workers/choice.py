"""Choosing the workers for a job."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import dask
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from adraster.pipeline.workers.base import Threads, Workers
from adraster.raster.gdal.fetching import FETCHER
from adraster.raster.gdal.handles import HANDLES


@contextmanager
def open_workers(scheduler: str | None = None) -> Iterator[Workers]:
    """The cluster at `scheduler`, else the active dask client, else local threads."""
    # Threads come from dask, so BLAS must not start its own in each of them.
    with threadpool_limits(1, "blas"), ExitStack() as stack:
        stack.callback(HANDLES.close_all)  # Windows cannot delete or replace an open file
        # Without `distributed` in memory there is no client, and importing it is slow.
        if scheduler or "distributed" in sys.modules:
            from adraster.pipeline.workers.cluster import open_cluster

            with open_cluster(scheduler) as cluster:
                if cluster:
                    yield cluster
                    return
        threads = dask.config.get("num_workers", None) or CPU_COUNT
        pool = ThreadPoolExecutor(threads, "adraster")
        try:
            yield Threads(pool, threads)
        except KeyboardInterrupt:
            FETCHER.abandon()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
