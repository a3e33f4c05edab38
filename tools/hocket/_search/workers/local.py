"""Workers on this machine."""

import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, Executor
from tempfile import TemporaryDirectory
from typing import Any, Self

import loky
import psutil

from hocket._execute.settings import Settings
from hocket._search.workers.pool import Pool

_SECONDS_BETWEEN_LOOKS_AT_THE_PARENT = 0.5


def workers_wanted(settings: Settings) -> int:
    return int(loky.cpu_count() if settings.workers == "auto" else settings.workers)


class LocalPool(Pool):
    executor: Any

    def __enter__(self) -> Self:
        self.size = workers_wanted(self.settings)
        # A worker is killed in mid-job, and so cannot remove its own temporary folders.
        self._folder = TemporaryDirectory(prefix="hocket-", ignore_cleanup_errors=True)
        self.executor = _start(self.size, self._folder.name)
        return self

    def stop(self) -> None:
        self.executor.shutdown(kill_workers=True)
        self._folder.cleanup()

    def recover(self, executor: Executor, error: BaseException) -> bool:
        if not isinstance(error, BrokenExecutor):
            return False
        if executor is self.executor:  # One death fails all of an executor's jobs.
            self.deaths += 1
            self.executor = _start(self.size, self._folder.name)
        return True


def _start(size: int, temporary: str) -> Any:
    parent_id = os.getpid()

    # Nested functions are sent by value, so these run before the slow import of Hocket.
    def prepare() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C for all.
        threading.Thread(target=die_with_parent, daemon=True).start()

    def die_with_parent() -> None:
        try:
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_SECONDS_BETWEEN_LOOKS_AT_THE_PARENT)
        finally:
            os._exit(1)

    return loky.ProcessPoolExecutor(size, initializer=prepare, env={"TMPDIR": temporary})
