"""All that depends on the interpreter's insides: its memory, its bytecode and its private names.

`support.check_interpreter` must have passed before any of it touches memory.
"""

import sys

from hocket._data.errors import Refused

if sys.implementation.name != "cpython":  # The modules here could not even be imported.
    raise Refused(f"Hocket runs only on CPython, and this is {sys.implementation.name}.")
