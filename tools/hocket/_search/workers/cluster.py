"""Workers of a Dask cluster. Dask itself runs a job again when its worker dies."""

import threading
from typing import Any, Self

from hocket._data.errors import Refused
from hocket._data.text import describe
from hocket._engine import error_text
from hocket._search.workers.pool import Pool

SECONDS_TO_CONNECT = 10.0
SECONDS_WITHOUT_WORKERS = 30.0


class ClusterPool(Pool):
    def __enter__(self) -> Self:
        address = self.settings.cluster
        try:
            from distributed import Client
        except ImportError:
            raise Refused("A cluster needs Dask: install Hocket's `cluster` extra.") from None
        connect: Any = Client
        try:
            self._client = connect(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise Refused(
                f"No Dask scheduler answers at {describe(address)}: {error_text(error)}"
            ) from None
        try:
            if not self._has_workers():
                raise Refused(f"The cluster at {describe(address)} has no workers.")
            # A process makes one run at a time, however many threads Dask gave it.
            self.size = len(self._client.nthreads())
        except BaseException:
            self._client.close()
            raise
        self.executor = self._client.get_executor(pure=False)
        self._stopped = threading.Event()
        threading.Thread(target=self._watch_the_workers, daemon=True).start()
        return self

    def stop(self) -> None:
        self._stopped.set()
        self._client.close()

    def _has_workers(self) -> bool:
        try:
            self._client.wait_for_workers(1, timeout=SECONDS_WITHOUT_WORKERS)
        except Exception:  # Out of time, or the scheduler is gone too.
            return False
        return True

    def _watch_the_workers(self) -> None:
        """Dask would wait for ever for a worker to come back."""
        while not self._stopped.wait(1):
            if not self._has_workers():
                self.give_up("the cluster has no workers left")
                return
