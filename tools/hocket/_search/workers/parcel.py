"""All that another process needs to run the same target.

The user's own modules travel as source. A cluster's workers may not have the files, and they
outlive the search, so what they imported for an earlier one may be out of date.
"""

import importlib.abc
import os
import pickle
import sys
import uuid
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

import attrs

from hocket._data.errors import Refused
from hocket._data.schedule import Recording
from hocket._engine import RoundRobin, error_text, versions, whose
from hocket._execute.harness import Harness
from hocket._loops import event_loop
from hocket._search.workers.pickling import dumps

THIS_PROCESS = uuid.uuid4()

_VERSIONS = versions(event_loop(), "{}.{}".format(*sys.version_info))
_SPECIMEN_STEPS = 5_000
_NEVER_SENT = ("hocket", "__main__", "__mp_main__")  # cloudpickle sends a script's functions.


class _Source(NamedTuple):
    file: str | None
    text: bytes
    package_path: list[str] | None


@attrs.frozen
class Code:
    """What a worker needs before it can unpickle the user's functions."""

    search: uuid.UUID
    sender: uuid.UUID
    versions: str
    prints_to_stderr: bool
    import_path: list[str]
    sources: dict[str, _Source]

    @classmethod
    def here(cls) -> Self:
        folders = [os.path.abspath(folder) for folder in sys.path]
        to_stderr = sys.stdout is sys.stderr
        return cls(uuid.uuid4(), THIS_PROCESS, _VERSIONS, to_stderr, folders, _own_sources())

    def install(self) -> None:
        if self.versions != _VERSIONS:
            raise Refused(f"A worker has {_VERSIONS}, but the search needs {self.versions}.")
        sys.path += [folder for folder in self.import_path if folder not in sys.path]
        _importer.serve(self.sources)


@attrs.frozen
class Parcel:
    code: Code
    focused: bool
    pickled: bytes
    specimen: Recording  # A worker must be able to repeat this run.

    @classmethod
    def of(cls, harness: Harness) -> Self:
        pickled = packed(harness.target.name, (harness.target, harness.settings))
        specimen = harness.run(RoundRobin(), 0, _SPECIMEN_STEPS).recording
        return cls(Code.here(), harness.focused, pickled, specimen)


def packed(target: str, value: object) -> bytes:
    try:
        return dumps(value)
    except Exception as error:
        raise Refused(
            f"{target} cannot be sent to a worker: {error_text(error)}. "
            "Build that object inside the program, or use one worker."
        ) from None


def unpacked(pickled: bytes) -> Any:
    try:
        return pickle.loads(pickled)
    except Exception as error:
        raise Refused(f"A worker could not load the target: {error_text(error)}") from None


def _own_sources() -> dict[str, _Source]:
    """The loaded modules that are neither part of Python nor installed copies."""
    sources = {}
    for name, module in list(sys.modules.items()):
        if type(module) is not ModuleType or _top(name) in _NEVER_SENT:
            continue
        file, path = vars(module).get("__file__"), vars(module).get("__path__")
        path = None if path is None else list(path)
        if file is None:
            if path and _is_own(path[0]):  # A namespace package.
                sources[name] = _Source(None, b"", path)
        elif file.endswith(".py") and _is_own(file) and os.path.isfile(file):
            sources[name] = _Source(file, Path(file).read_bytes(), path)
    for name in list(sources):
        while name := name.rpartition(".")[0]:
            if not hasattr(sys.modules.get(name), "__file__"):  # Such as one that pytest made up.
                sources.setdefault(name, _Source(None, b"", []))
    return sources


def _is_own(path: str) -> bool:
    return whose({"__file__": path}).owner == "program"


def _top(module: str) -> str:
    return module.partition(".")[0]


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self._sources: dict[str, _Source] = {}
        self._in_use = {_top(name) for name in list(sys.modules)}

    def serve(self, sources: dict[str, _Source]) -> None:
        # A second copy of Trio, say from a checkout, would not be the one that Hocket controls.
        sources = {name: it for name, it in sources.items() if _top(name) not in self._in_use}
        for name in {*self._sources, *sources}:
            sys.modules.pop(name, None)
        self._sources = sources
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        source = self._sources[name]
        spec = ModuleSpec(name, self, origin=source.file)
        spec.has_location = source.file is not None
        spec.submodule_search_locations = source.package_path
        return spec

    def exec_module(self, module: ModuleType) -> None:
        source = self._sources[module.__name__]
        exec(compile(source.text, source.file or "<package>", "exec"), vars(module))


_importer = _Importer()
