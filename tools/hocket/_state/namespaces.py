"""The facet of a module's globals, or of a class, which is compared and put back name by name."""

import gc
import sys
from typing import Any

import attrs

from hocket._engine import Patches, globals_of
from hocket._state.facets import UNSET, Contents, Facet, itself, pairs


@attrs.frozen(eq=False)
class Namespace(Facet):
    """Its contents are its owner, its names and their values."""

    # Of the standard library or the event loop, in which Hocket has patches.
    is_foreign: bool = attrs.field(kw_only=True)

    def same(self, one: Contents, other: Contents) -> bool:
        return not self.rebound(one, other)

    def rebound(self, now: Contents, saved: Contents) -> dict[str, object]:
        """Each name whose value differs, with its value `now`."""
        owner, new, old = now[0], dict(pairs(now[1:])), dict(pairs(saved[1:]))
        module = owner.get("__name__", "") if type(owner) is dict else ""
        patched = id(sys.modules.get(module, owner)) if self.is_foreign else None
        return {
            name: value
            for name in new | old
            if (value := new.get(name, UNSET)) is not old.get(name, UNSET)
            if (patched, name) not in Patches.replaced
            if name in old or not self._is_added_by_python(module, str(name), value)
        }

    def _is_added_by_python(self, module: str, name: str, value: object) -> bool:
        """A second import of a submodule would not bind it again. An export may be bound lazily."""
        is_its_own = name[:2] == "__" or name in globals_of(module).get("__all__", ())
        is_special = (self.is_foreign and is_its_own) or name == "__warningregistry__"
        return is_special or sys.modules.get(f"{module}.{name}", UNSET) is value


def _namespace(kind: Any, is_foreign: bool) -> Namespace:
    put, remove = (
        (kind.__setitem__, kind.__delitem__)
        if kind is dict
        else (kind.__setattr__, kind.__delattr__)
    )

    def read(it: Any) -> Contents:
        names = it if kind is dict else vars(it)
        return (it, *names, *names.values())

    def write(it: Any, saved: Contents) -> None:
        old = dict(pairs(saved[1:]))
        for name in facet.rebound(read(it), saved):
            put(it, name, old[name]) if name in old else remove(it, name)

    holders = itself if kind is dict else lambda it: gc.get_referents(vars(it))
    facet = Namespace(read, write, holders=holders, is_foreign=is_foreign)
    return facet


GLOBALS, FOREIGN_GLOBALS = _namespace(dict, False), _namespace(dict, True)
CLASS, FOREIGN_CLASS = _namespace(type, False), _namespace(type, True)
