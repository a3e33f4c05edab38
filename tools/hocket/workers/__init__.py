"""Runs parts of a search in other processes, on this machine or on a Dask cluster.

    pool = open_pool(stage)                  # Refuses a target that cannot be sent; starts nothing.
    with pool:                               # Starts the workers, and stops them on the way out.
        future = pool.submit(function, job)  # A worker calls function(its own stage, job).

The future raises what the function raised, or `JobLost`.
"""

from hocket.running.stage import Stage
from hocket.workers.pool import JobLost, Pool

__all__ = ["JobLost", "Pool", "open_pool"]


def open_pool(stage: Stage) -> Pool:
    # Imported here, so that a search without workers does not wait for either library.
    if stage.settings.cluster is not None:
        from hocket.workers.cluster import ClusterPool

        return ClusterPool(stage)
    from hocket.workers.local import LocalPool

    return LocalPool(stage)
