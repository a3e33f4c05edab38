"""The run in progress on this thread."""

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hocket.engine.run import Run


class _Active(threading.local):
    run: "Run | None" = None


active = _Active()
