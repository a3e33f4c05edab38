"""Imports a program as it was pasted, and finds the async function to explore."""

import ast
import asyncio
import builtins
import linecache
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import trio

import hocket
from hocket import Refused
from hocket._data.clock import real_seconds
from hocket._engine import Patches, active
from hocket._execute.settings import DEFAULT_STEP_SECONDS
from hocket._execute.targets import Target, resolve
from hocket._program import calls
from hocket_playground.scripts import Script

# A program may patch these. That must outlast neither it, nor its import when it is to be checked.
_LIBRARIES = [(vars(module), dict(vars(module))) for module in (asyncio, builtins, trio)]
_LIBRARIES += [(vars(hocket), {k: v for k, v in vars(calls).items() if k in hocket.__all__})]


def load(file: str, code: str, function: str) -> tuple[ModuleType, Target]:
    """`function` is the one to explore if the code starts no loop itself."""
    path = Path(file).absolute()
    compile(code, file, "exec", dont_inherit=True)
    path.write_text(code, encoding="utf-8")
    linecache.clearcache()
    tree = ast.parse(code, file)
    script = Script(tree)
    function = script.make_async() or function
    module = ModuleType(f"{path.stem}_" if path.stem in sys.modules else path.stem)
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with _importing(), _no_loop_starts():
        exec(compile(tree, path, "exec", dont_inherit=True), vars(module))
    if function not in vars(module):
        raise Refused(
            f"There is nothing to run. Define `async def {function}()`, or end the program with "
            "trio.run(...) or asyncio.run(...)."
        )
    return module, resolve(f"{file}:{function}", loop=script.library)


def forget_programs() -> None:
    """All that was imported from the working folder, so that an edit takes effect."""
    for name, module in list(sys.modules.items()):
        if Path(getattr(module, "__file__", None) or "/").parent == Path.cwd():
            del sys.modules[name]
    sys.path_importer_cache.pop(str(Path.cwd()), None)
    mend_libraries()


def mend_libraries() -> None:
    for names, original in _LIBRARIES:
        names.update(original)


def _no_loop_starts() -> Patches:
    """For a start that `Script` did not find. A browser has no real loop."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise Refused(
            "Here the loop must be started by trio.run(...) or asyncio.run(...), at the top level "
            "of the program or in a function that the top level calls."
        )

    patches = Patches()
    patches.replace(trio, "run", refuse)
    for name in ("run", "Runner", "get_event_loop", "new_event_loop"):
        patches.replace(asyncio, name, refuse)
    return patches


@contextmanager
def _importing() -> Iterator[None]:
    deadline = real_seconds() + DEFAULT_STEP_SECONDS

    def look(*_: object) -> None:
        if real_seconds() > deadline:
            raise TimeoutError(f"still running after {DEFAULT_STEP_SECONDS:g} s")

    before = signal.signal(signal.SIGURG, look)  # The worker sends it at intervals.
    active.importing = True
    try:
        yield
    finally:
        active.importing = False
        signal.signal(signal.SIGURG, before)
