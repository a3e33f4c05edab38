"""Names for the objects that are older than any run, which mean the same in every process.

A global is named after its module. An object that the program reaches through others is named by
its place in the walk that found it, together with a digest of that walk. So where two processes
number their objects differently, their names differ, and no state of one is taken for the other's.
"""

import os
import sys
from enum import Enum
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from hocket._engine import globals_of, whose
from hocket._state.classes import SCALARS
from hocket._state.digests import code_name, digest_of
from hocket._state.facets import BUFFER, hides_its_items
from hocket._state.reach import Reach
from hocket._state.shapes import shape_of

# A name in a tuple says all that there is to say. A bare one goes with the object's contents.
Name = tuple[object] | str

_NEVER_CHANGED = (type, ModuleType, FunctionType, BuiltinFunctionType, Enum)


class Names:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._kept: list[object] = []  # So that no id is used again.
        self.by_id: dict[int, Name] = {}
        self.unwatched: list[object] = []  # Lasting objects whose changes no snapshot shows.
        self.opaque = ""  # The type of one that hides its state.
        self._known = 0
        self._name_globals()
        walk, values = self._describe_lasting()
        # A library's integers may be a pid or an address.
        of_libraries = [[x for x in it if type(x) is not int] for it in values[reach.own :]]
        self.digest = digest_of([walk, values[: reach.own], of_libraries])
        # A dict that was filled from a set has its order, and only its texts show that.
        texts = [[x for x in it if type(x) is str] for it in values[: reach.own]]
        self._name_lasting(digest_of([walk, texts, [values[it] for it in self._below_sets(walk)]]))

    def catch_up(self) -> None:
        """A run has imported a module, at a moment that may be another in another process."""
        if len(self._reach.objects) > self._known:
            self._name_lasting(self._own)

    _own = os.urandom(16)

    def _name_globals(self) -> None:
        by_id = self.by_id
        # What every process has loaded comes first, so that it gives most of the names.
        for prefix in sorted(sys.modules, key=_most_basic_first):
            if type(module := sys.modules[prefix]) is not ModuleType:
                continue
            names = vars(module)
            by_id[id(names)] = (f"globals of {prefix}",)
            by_id[id(module)] = (prefix,)
            values = list(names.values())
            self._kept.append((module, values))
            for name, it in zip(list(names), values, strict=True):
                if id(it) not in by_id and type(it) not in SCALARS and type(it) is not tuple:
                    full = f"{prefix}:{name}"
                    by_id[id(it)] = (full,) if issubclass(type(it), _NEVER_CHANGED) else full

    def _describe_lasting(self) -> tuple[list[Any], list[Any]]:
        """For each object, its sort and the numbers of those that it holds; and its scalars."""
        objects = self._reach.objects
        numbers = {key: number for number, key in enumerate(objects)}
        walk, values = list[Any](), list[Any]()
        it: Any
        for it in list(objects.values()):
            kind = type(it)
            name: object = it.__qualname__ if issubclass(kind, type | FunctionType) else None
            # One that attrs has written holds the hash of a string, which differs by process.
            if kind is FunctionType and it.__name__ != "__hash__":
                name = code_name(it.__code__)
            if kind is dict and "__spec__" in it:
                # Its other names differ from one process to the next, as its imports do.
                held = [it[key] for key in sorted(self._reach.names.intersection(it))]
                name = it["__name__"]
            else:
                held = [
                    x for facet in shape_of(kind).facets for x in facet.read(it)[facet.measured :]
                ]
            walk.append((kind.__qualname__, name, [numbers.get(id(x)) for x in held]))
            scalars = [x for x in held if type(x) in SCALARS]
            are_texts = issubclass(kind, set | frozenset) and {*map(type, held)} == {str}
            values.append(sorted(scalars) if are_texts else scalars)
        return walk, values

    def _below_sets(self, walk: list[Any]) -> list[int]:
        """A set's order may differ, and then only their values tell two such objects apart."""
        objects = enumerate(self._reach.objects.values())
        sets = [number for number, it in objects if issubclass(type(it), set | frozenset)]
        found = [it for it in sets if any(walk[it][2])]
        seen: set[int | None] = {None, *found}
        for number in found:
            found += (new := [it for it in dict.fromkeys(walk[number][2]) if it not in seen])
            seen.update(new)
        return found

    def _name_lasting(self, salt: bytes) -> None:
        objects = list(self._reach.objects.values())
        for number, it in enumerate(objects[self._known :], self._known):
            kind = type(it)
            shape = shape_of(kind)
            if kind is not tuple and shape.kind != "value":
                self.by_id[id(it)] = ((salt, number),)
            if shape.kind in ("per run", "outside"):
                self.unwatched.append(it)
            elif shape.kind == "opaque" and not hasattr(kind, "__get__"):
                is_read = shape.is_seen and not (BUFFER in shape.facets and hides_its_items(it))
                self.opaque = self.opaque or ("" if is_read else kind.__name__)
        self._known = len(objects)


def _most_basic_first(module: str) -> tuple[bool, bool, str]:
    package = module.partition(".")[0]
    return package not in sys.stdlib_module_names, whose(globals_of(module)).owner != "loop", module
