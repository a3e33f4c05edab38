"""What a run registers with `atexit`.

A library that sets itself up on first use does so in each run, and its state is put back in
between. Its clean-up is still called at exit, but may then find nothing to clean up.
"""

import atexit
from contextlib import suppress
from typing import Any

from hocket._core import Function, Part, Patches, active, is_importing


class _Forgiven:
    def __init__(self, function: Function) -> None:
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        with suppress(Exception):
            self._function(*args, **kwargs)

    def __eq__(self, other: object) -> bool:  # For `atexit.unregister`.
        return other == self._function


def _forgiving(original: Function) -> Function:
    def register(function: Function, /, *args: Any, **kwargs: Any) -> Function:
        in_a_run = active.run is not None and callable(function) and not is_importing()
        original(_Forgiven(function) if in_a_run else function, *args, **kwargs)
        return function

    return register


class Exits(Part):
    def install(self, patches: Patches) -> None:
        patches.redirect(atexit.register, _forgiving)


PART = Exits()
