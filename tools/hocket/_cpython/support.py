"""Refuses an interpreter whose insides Hocket does not know."""

import platform
import sys
from functools import cache

from hocket._cpython import frames, natives, structs, suspended
from hocket._data.errors import Refused

OLDEST, NEWEST = (3, 11), (3, 15)
# In order, as a later check may rely on an earlier layout.
LAYOUTS = {
    "builtin functions": natives.knows_functions,
    "types": natives.knows_types,
    "frames": frames.knows_frames,
    "generators": suspended.knows_generators,
    "lists": structs.knows_lists,
    "dicts": structs.knows_dicts,
    "sets": structs.knows_sets,
    "iterators": structs.knows_iterators,
}


@cache
def check_interpreter() -> None:
    name = f"CPython {platform.python_version()}"
    if not OLDEST <= sys.version_info[:2] <= NEWEST:
        known = "{}.{} to {}.{}".format(*OLDEST, *NEWEST)
        raise Refused(f"Hocket knows CPython {known}, and not {name}.")
    for what, is_known in LAYOUTS.items():
        if not is_known():
            raise Refused(f"Hocket does not know how this build of {name} lays out {what}.")
