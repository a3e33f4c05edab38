"""Finds the objects that a program can reach and that outlive its runs.

A module is entered only by the names that reachable code mentions, so that the size of what is
merely loaded costs nothing. Objects are taken a level and a type at a time, which leaves the loops
over a large table to C.
"""

import builtins
import io
import sys
from collections import defaultdict, deque
from collections.abc import Mapping, Set
from functools import _lru_cache_wrapper
from itertools import chain, compress
from math import inf
from operator import not_
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from hocket._cpython.bytecode import mentions_in
from hocket._engine import globals_of, whose
from hocket._state import facets, process
from hocket._state.classes import SCALARS, can_change
from hocket._state.facets import Contents, Facet
from hocket._state.namespaces import CLASS, FOREIGN_CLASS, FOREIGN_GLOBALS, GLOBALS
from hocket._state.ownership import Owners, Ownership
from hocket._state.shapes import shape_of

# Code that mentions one of these may use a name that it computes: in its own module, in a module
# that it holds, or in any.
_OWN_GLOBALS = frozenset({"globals", "eval", "exec"})
_ANY_ATTRIBUTE = frozenset({"getattr", "vars", "__dict__", "getmembers"})
_ANY_MODULE = frozenset({"import_module", "__import__", "modules"})
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


class Batch(NamedTuple):
    """One facet of some objects, with what each of them held."""

    facet: Facet
    objects: list[Any]
    saved: list[Contents]
    of_library: bool = False


class Reach:
    def __init__(self, owners: Owners, most: float = inf) -> None:
        """In libraries it stops at the `most` objects, or at as many as are the program's own."""
        self._most, self.is_partial = most, False
        self.objects: dict[int, object] = {}
        self.own = 0  # How many of the first of them were reached through no library.
        self.functions: list[FunctionType] = []
        self.unseen: set[str] = set()  # The types of the program's objects that hide their state.
        self.files: list[io.IOBase] = []
        self._owners = owners
        self._declared: set[int] = set()
        self._glanced_at: set[int] = set()
        self._machinery: list[Mapping[str, Any]] = []
        self._roots: list[tuple[str, object]] = []
        self.names: set[str] = set()
        self._new_names: set[str] = set()
        self._namespaces: list[tuple[str, Mapping[str, Any], bool]] = []
        self._next: list[object] = []
        self._for_libraries: list[object] = []
        self._in_libraries = False
        self._held_modules: list[ModuleType] = []
        self._computed: set[str] = set()
        self._batches: list[Batch] = []

    def add(self, roots: Mapping[str, object]) -> list[Batch]:
        """Returns what is new. The program's own come first, so no library takes the blame."""
        self._batches = []
        self._roots += roots.items()
        for module in (sys, builtins):  # Their names are changed by code that mentions neither.
            self._glance_at(vars(module))
        self._next, self._in_libraries = list(roots.values()), False
        self._walk()
        self.own = self.own or len(self.objects)
        self._next, self._for_libraries, self._in_libraries = self._for_libraries, [], True
        self._walk()
        return self._batches

    def name_of(self, wanted: object) -> str:
        """The shortest path to an object, such as `service.POOL.idle[0]`. This is slow."""
        queue = deque(self._roots)
        queue += [(f"{prefix}.{name}", it) for prefix, names, _ in self._namespaces
                  for name, it in names.items()]  # fmt: skip
        seen = set()
        while queue:
            name, it = queue.popleft()
            if it is wanted:
                return name
            if id(it) in self.objects and id(it) not in seen:
                seen.add(id(it))
                for facet in shape_of(type(it)).facets:
                    contents = facet.read(it)
                    labels = [name + label for label in facet.labels(contents)]
                    if type(it) is FunctionType and facet.constant and it.__closure__:
                        labels, contents = list(it.__code__.co_freevars), it.__closure__
                    queue += zip(labels, contents, strict=True)
        return f"a {type(wanted).__name__}"

    def _walk(self) -> None:
        while self._next or self._new_names:
            while self._next:
                beyond = len(self.objects) + len(self._next) - self.own
                self.is_partial |= self._in_libraries and beyond > max(self._most, self.own)
                if self.is_partial:
                    return
                level, self._next = self._next, []
                are_scalars = map(SCALARS.__contains__, map(type, level))
                level = list(compress(level, map(not_, are_scalars)))
                new = dict(zip(map(id, level), level, strict=True))
                for known in new.keys() & self.objects.keys():
                    del new[known]
                self.objects.update(new)
                by_type = defaultdict(list)
                for it in new.values():
                    by_type[type(it)].append(it)
                for kind, objects in by_type.items():
                    self._visit(kind, objects)
            self._follow_new_names()

    def _visit(self, kind: type, objects: list[Any]) -> None:
        shape = shape_of(kind)
        if shape.kind == "namespace":
            for it in objects:
                self._class(it) if issubclass(kind, type) else self._module(it)
        elif shape.kind in ("open", "opaque"):
            is_code = hasattr(kind, "__get__") or "__call__" in dir(kind)
            if not (shape.is_seen or self._in_libraries or is_code):
                self.unseen.update(kind.__name__ for it in objects if id(it) not in self._declared)
            if facets.BUFFER in shape.facets and not self._in_libraries:
                self.unseen.update(kind.__name__ for it in objects if facets.hides_its_items(it))
            if issubclass(kind, _BUFFERED):
                self.files += objects
            if kind is FunctionType:
                objects = [it for it in objects if self._function(it)]
            elif kind is dict:
                objects = [it for it in objects if not self._is_namespace(it)]
            elif kind is _lru_cache_wrapper:
                objects = [it for it in objects if self._owner_of(it) != "machinery"]
            elif can_change(kind):
                self._next.append(kind)
            for facet in shape.facets if objects else ():
                self._next += chain.from_iterable(self._save(facet, objects))

    def _save(self, facet: Facet, objects: list[Any], of_library: bool = False) -> list[Contents]:
        saved = list(map(facet.read, objects))
        if not facet.constant:
            of_library |= self._in_libraries
            self._batches.append(Batch(facet, objects.copy(), saved, of_library))
        return saved

    def _owner_of(self, it: object) -> Ownership:
        return self._owners.of_module(getattr(it, "__module__", None))

    def _is_namespace(self, names: dict[Any, Any]) -> bool:
        if names is sys.modules:
            return True
        if "__spec__" not in names or "__name__" not in names:
            return False
        del self.objects[id(names)]
        self._open(names, wholly=True)
        self.objects[id(names)] = names
        return True

    def _function(self, function: FunctionType) -> bool:
        """Returns whether its closure, defaults and attributes may hold the program's state."""
        names = function.__globals__
        owner = self._owners.of_globals(names)
        if owner == "machinery":
            self._glance_at(names)
            is_wrapper = "__wrapped__" in vars(function)
            return not whose(names).is_tool and (is_wrapper or "<locals>" in function.__qualname__)
        mentioned, strings, imported = mentions_in(function.__code__)
        self._new_names |= mentioned
        if imported:  # Perhaps of a module that no global holds, and by a relative name.
            self._next += _modules({*imported, str(names.get("__package__")).partition(".")[0]})
        for module in _modules(strings):  # Not held, as it may be any word.
            self._open(vars(module))
        self._open(names, wholly=owner == "program" and not mentioned.isdisjoint(_OWN_GLOBALS))
        if owner == "program":
            self.functions.append(function)
            self._computed |= mentioned & (_ANY_ATTRIBUTE | _ANY_MODULE)
        return True

    def _module(self, module: ModuleType) -> None:
        names = ModuleType.__getattribute__(module, "__dict__")  # A lazy one stays unloaded.
        if self._owners.of_globals(names) == "program":
            self._held_modules.append(module)
        self._open(names)

    def _open(self, names: dict[str, Any], wholly: bool = False) -> None:
        owner = self._owners.of_globals(names)
        if owner == "machinery":
            self._glance_at(names)
            return
        if id(names) not in self.objects:
            self.objects[id(names)] = names
            self._save(GLOBALS, [names], owner == "library")
            self._enter(str(names.get("__name__")), dict(names), owner == "library")
            self._follow(names, {"__getattr__"}, owner == "library")
        if wholly:
            self._follow(names, {it for it in names if it[:2] != "__"}, owner == "library")

    def _class(self, kind: type) -> None:
        if not can_change(kind):
            return
        owner = self._owner_of(kind)
        is_mock = kind.__module__ == "unittest.mock"  # Each mock has a class of its own.
        if owner == "machinery" and not is_mock:
            self._glance_at(kind)
            return
        self._save(CLASS, [kind], owner != "program")
        names = dict(vars(kind))
        self._next += (type(kind), *kind.__bases__)
        # Such as the validator that a library has compiled for it.
        self._declared.update(id(it) for name, it in names.items() if str(name)[:2] == "__")
        # Python and the libraries call methods that no code here mentions.
        implied = {it for it in names if owner == "program" or str(it)[:2] == "__"}
        self._follow(names, implied - {"__annotations__", "__annotate_func__"}, owner != "program")
        self._enter(kind.__qualname__, names, owner != "program")
        if "__subclasses__" in self.names:
            self._next += type.__subclasses__(kind)

    def _glance_at(self, it: Any) -> None:
        """Watches which values a class or module of the machinery has, and not what they hold."""
        is_class = isinstance(it, type)
        names = globals_of(it.__module__) if is_class else it
        is_inside_a_tool = whose(names).is_tool and "." in str(names.get("__name__"))
        if id(it) in self._glanced_at or is_inside_a_tool:
            return
        self._glanced_at.add(id(it))
        self._save(FOREIGN_CLASS if is_class else FOREIGN_GLOBALS, [it], of_library=True)
        if not is_class:
            self._machinery.append(it)
            self._glance_into(it, self.names)

    def _glance_into(self, names: Mapping[str, Any], wanted: set[str]) -> None:
        for name in sorted(names.keys() & wanted):
            if type(it := names[name]) is ModuleType:
                self._glance_at(vars(it))
            elif issubclass(type(it), type) and can_change(it):
                self._glance_at(it)
            elif type(it) in (dict, list, set) and id(it) not in self._glanced_at:
                self._glanced_at.add(id(it))
                if (names.get("__name__"), name) not in process.KEPT_BY_PYTHON and name[:1] != "_":
                    self._save(shape_of(type(it)).facets[0], [it], of_library=True)

    def _enter(self, prefix: str, names: Mapping[str, Any], of_library: bool) -> None:
        self._namespaces.append((prefix, names, of_library))
        self._follow(names, self.names, of_library)

    def _follow(self, names: Mapping[str, Any], wanted: set[str], of_library: bool) -> None:
        queue = self._for_libraries if of_library and not self._in_libraries else self._next
        if found := names.keys() & wanted:
            queue += [names[name] for name in sorted(found, key=str)]

    def _follow_new_names(self) -> None:
        new, self._new_names = self._new_names - self.names, set()
        self.names |= new
        for _, names, of_library in self._namespaces if new else ():
            self._follow(names, new, of_library)
        for names in self._machinery[:] if new else ():
            self._glance_into(names, new)
        if "__subclasses__" in new:
            for kind in [it for it in self.objects.values() if type(it) is type]:
                self._next += type.__subclasses__(kind) if self._owner_of(kind) == "program" else ()
        if not self._computed.isdisjoint(_ANY_MODULE):
            self._computed -= _ANY_MODULE
            for it in _modules(sys.modules.keys()):
                if self._owners.of_globals(vars(it)) == "program":
                    # One that an extension made has no file to say whose it is, and ran no Python.
                    is_own = self._in_libraries or "__builtins__" in vars(it)
                    (self._next if is_own else self._for_libraries).append(it)
        while self._computed and self._held_modules:
            self._open(vars(self._held_modules.pop()), wholly=True)


def _modules(names: Set[str]) -> list[ModuleType]:
    found = map(sys.modules.get, sorted(sys.modules.keys() & names))
    return [it for it in found if type(it) is ModuleType]
