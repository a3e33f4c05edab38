"""Runs parts of a search in other processes, on this machine or on a Dask cluster.

    workers = Workers(harness)                  # Refuses a target that cannot be sent.
    with workers:                               # Starts them, and stops them on the way out.
        future = workers.submit(function, job)  # One calls function(its own harness, job).
        workers.wait(seconds)                   # Futures are answered only here.

A future raises what the function raised, or `JobLost`. `open_pool` is for jobs with no harness.
"""

from hocket._search.workers.lending import Workers, open_pool
from hocket._search.workers.pool import JobLost

__all__ = ["JobLost", "Workers", "open_pool"]
