"""The real clocks, whatever a test or a search has done to the `time` module."""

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
