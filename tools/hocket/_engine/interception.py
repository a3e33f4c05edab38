"""Tells an observer what tasks do with an event loop's primitives, by wrapping their methods."""

import sys
from collections.abc import Collection, Iterable
from functools import cache
from pkgutil import resolve_name
from typing import Any

from hocket._cpython.frames import getframe
from hocket._engine.observer import Done, Operation
from hocket._engine.patches import Function, Patches, Wrapper
from hocket._engine.run import active, uncontrolled

_intercepted: set[str] = set()


def intercept(operations: Iterable[Operation], kinds: Collection[str]) -> Patches:
    """Until the patches are closed, tells the observer of the active run of these kinds."""
    patches, new = Patches(), set(kinds) - _intercepted
    _intercepted.update(new)
    patches.callback(_intercepted.difference_update, new)
    wrap = {"get": patches.wrap_getter, "set": patches.wrap_setter}
    for kind, owners, names, how, blocking_caller in operations:
        if kind in new:
            wrapper = _telling(kind, how == "await", blocking_caller)
            for owner in filter(None, map(_resolve, owners)):
                for name in names.split():
                    wrap.get(how, patches.wrap)(owner, name, wrapper)
    return patches


def _resolve(owner: type | str) -> Any:
    if not isinstance(owner, str):
        return owner
    with uncontrolled():
        return owner.partition(".")[0] in sys.modules and resolve_name(owner)


@cache
def _telling(kind: str, awaited: bool, blocking_caller: str | None) -> Wrapper:
    blocking_kind = f"{kind} or block"

    def tell(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Done | None:
        run = active.run
        if run is None or (observer := run.observer) is None:
            return None
        if active.thread is not None:
            handler = observer.handlers.get(f"{kind} in a thread")
        else:
            blocking = blocking_caller and getframe(2).f_code.co_qualname == blocking_caller
            handler = observer.handlers.get(blocking_kind if blocking else kind)
        return handler and handler(observer, *args, **kwargs)

    def wrapper(original: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            if (done := tell(args, kwargs)) is None:
                return original(*args, **kwargs)
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                done(None, error)
                raise
            done(result, None)
            return result

        async def wait(*args: Any, **kwargs: Any) -> Any:
            done = tell(args, kwargs)
            result = await original(*args, **kwargs)
            if done is not None:
                done(result, None)
            return result

        return wait if awaited else call

    return wrapper
