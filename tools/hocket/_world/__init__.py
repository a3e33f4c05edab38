"""What a run meets outside its tasks. Each module here that has a `PART` is one part of it."""

from importlib import import_module
from pkgutil import iter_modules

from hocket._engine import Part

_MODULES = [import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__)]

WORLD: list[Part] = [module.PART for module in _MODULES if hasattr(module, "PART")]
FAULT_KINDS = [part.fault for part in WORLD if part.fault]
BUDGETED_KINDS = [part.fault for part in WORLD if part.budgeted]
