"""An async fixture of wider scope lives in an event loop, and each run has its own.

So for a test that is explored it is a fixture of function scope, as is any that uses it.
"""

import copy
import inspect
from typing import Any

import pytest
from _pytest.scope import Scope


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def narrow(item: Any, originals: dict[Any, Any], patch: pytest.MonkeyPatch) -> list[str]:
    """Returns their names. `originals` has each definition's function and arguments, and grows."""
    # The variants of a test may share these, and so would its ordinary run.
    definitions = item._request._arg2fixturedefs = dict(item._request._arg2fixturedefs)
    narrowed: list[str] = []

    def needs_a_loop(fixture: Any) -> bool:
        function, arguments = originals.get(fixture, (fixture.func, fixture.argnames))
        is_wide = fixture.scope != "function"
        return is_wide and (is_async(function) or any(it in narrowed for it in arguments))

    def twin_of(fixture: Any) -> Any:
        twin = copy.copy(fixture)
        twin._scope, twin.cached_result, twin._finalizers = Scope.Function, None, []
        originals[twin] = originals.get(fixture, (fixture.func, fixture.argnames))
        return twin

    while names := [name for name, each in definitions.items() if any(map(needs_a_loop, each))]:
        narrowed += names
        for name in names:
            definitions[name] = [
                twin_of(it) if needs_a_loop(it) else it for it in definitions[name]
            ]
            if name in getattr(getattr(item, "callspec", None), "params", ()):
                patch.setitem(item.callspec._arg2scope, name, Scope.Function)
    return narrowed
