"""The run in progress on this thread."""

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hocket._core.run import Run


class _Active(threading.local):
    run: "Run | None" = None
    importing = False  # Whether a target's module is being imported.


active = _Active()
