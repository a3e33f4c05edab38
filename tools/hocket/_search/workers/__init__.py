"""Runs parts of a search in other processes, on this machine or on a Dask cluster.

    pool = open_pool(harness)                # Refuses a target that cannot be sent; starts nothing.
    with pool:                               # Starts the workers, and stops them on the way out.
        future = pool.submit(function, job)  # A worker calls function(its own harness, job).

The future raises what the function raised, or `JobLost`.
"""

from hocket._execute.harness import Harness
from hocket._execute.settings import Settings
from hocket._search.workers.pool import JobLost, Pool

__all__ = ["JobLost", "Pool", "open_pool"]


def open_pool(given: Harness | Settings) -> Pool:
    """With settings alone, a worker calls function(job)."""
    settings, harness = (given.settings, given) if isinstance(given, Harness) else (given, None)
    # Imported here, so that a search without workers does not wait for either library.
    if settings.cluster is not None:
        from hocket._search.workers.cluster import ClusterPool

        return ClusterPool(settings, harness)
    from hocket._search.workers.local import LocalPool

    return LocalPool(settings, harness)
