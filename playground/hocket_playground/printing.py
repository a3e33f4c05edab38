"""Collects what the program prints. It runs again and again, so only the latest run's is kept."""

import io
import weakref
from types import SimpleNamespace

from hocket._engine import Origin, Run, active, declare_origin

_MOST_CHARACTERS = 50_000

declare_origin(__name__, Origin("tool", hidden=True, atomic=True))  # No part of a run's state.


class Printed(io.TextIOBase):
    """Stands in for both `sys.stdout` and `sys.stderr`."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._on_import = self._in_run = ""
        self._run: weakref.ref[Run] | None = None
        self.runs_print = False

    def forget_run(self) -> None:
        self._in_run = ""

    def write(self, text: str) -> int:
        if (run := active.run) is None:
            if active.importing:
                self._on_import = _joined(self._on_import, text)
        elif run.ending is None:  # What follows is only Hocket taking the run apart.
            if self._run is None or self._run() is not run:
                self._run, self._in_run = weakref.ref(run), ""
            self._in_run, self.runs_print = _joined(self._in_run, text), True
        return len(text)

    @property
    def buffer(self) -> SimpleNamespace:
        def write(data: bytes) -> int:
            self.write(data.decode(errors="replace"))
            return len(data)

        return SimpleNamespace(write=write, flush=self.flush)

    @property
    def text(self) -> str:
        whole = self._on_import + self._in_run
        return whole if len(whole) <= _MOST_CHARACTERS else f"…{whole[-_MOST_CHARACTERS:]}"


def _joined(old: str, new: str) -> str:
    return old + new if len(old) < 2 * _MOST_CHARACTERS else old[-_MOST_CHARACTERS:] + new
