"""The real clocks, whatever a test or a search has done to the `time` module."""

import sys
import time
from importlib.machinery import BuiltinImporter
from importlib.util import module_from_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    real_time = time
else:
    # A second instance of the module has function objects that nobody else can reach.
    real_time = module_from_spec(BuiltinImporter.find_spec(time.__name__))
    BuiltinImporter.exec_module(real_time)

real_seconds = real_time.monotonic
cpu_seconds = real_time.process_time


def cpu_seconds_with_children() -> float:
    """Those that have ended, as a search's has by the time that it returns."""
    if sys.platform == "emscripten":  # A browser has none.
        return cpu_seconds()
    import resource

    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return cpu_seconds() + children.ru_utime + children.ru_stime
