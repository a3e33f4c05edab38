"""Keeps a stopped proof in a file, so that `--resume` can go on from it.

Half of a proof of one program and half of a proof of another prove nothing. So the file names the
question, the versions and a digest of every file that was loaded or read, and none may change.
"""

import hashlib
import json
import os
import pickle
import sys
from contextlib import suppress
from math import inf
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from hocket._boundary import ask
from hocket._data.errors import Refused
from hocket._data.model import Assumption
from hocket._data.text import describe, printable
from hocket._data.trace import file_stem, write_whole
from hocket._engine import versions, whose
from hocket._execute.harness import Harness
from hocket._search.proof.course import Course

VERSION = 1

_AGAIN = "Leave out --resume to start again."
_PLAIN_CLASSES = {("builtins", name) for name in ("set", "frozenset", "dict", "int")} | {
    ("collections", "Counter"),
    ("collections", "defaultdict"),
    ("hocket._engine.groups", "Group"),
    ("hocket._engine.timers", "Timeout"),
}
_OWN_CLASSES = ("hocket._search.proof.", "hocket._search.tally", "hocket._data.")


class Checkpoint(NamedTuple):
    course: Course
    assumes: dict[str, Assumption]


def path_of(harness: Harness) -> Path | None:
    folder, target = harness.settings.out, harness.target
    digest = hashlib.sha256(ascii(_question(harness)).encode()).hexdigest()[:8]
    return folder and folder / f"{file_stem(target.name, target.flaw)}-{digest}.proof"


def save(harness: Harness, path: Path, checkpoint: Checkpoint) -> int:
    """Returns the runs that the file stands for. One that got further is not written over."""
    tally = checkpoint.course.coverage.tally
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError), path.open("rb") as old:
        earlier = json.loads(old.readline())
        if earlier["runs"] > tally.runs and not _difference(harness, earlier):
            return int(earlier["runs"])
    tally.passing()
    modules = [it for it in list(sys.modules.values()) if type(it) is ModuleType]
    loaded = [file for it in modules if isinstance(file := vars(it).get("__file__"), str)]
    unchanged_since = harness.settings.model.wall_clock
    files = {file for file in loaded if whose({"__file__": file}).owner != "python"}
    files |= harness.control.files_read | harness.control.databases_read
    header = {
        "version": VERSION,
        "runs": tally.runs,
        "python": versions(harness.loop),
        "start": harness.states.names.digest.hex(),
        "files": {file: _digest_of(file, unchanged_since) for file in sorted(files)},
        "environment": _environment(harness),
    }
    body = pickle.dumps(checkpoint, pickle.HIGHEST_PROTOCOL)
    header["body"] = hashlib.sha256(body).hexdigest()
    ask(write_whole, path, b"%s\n%s" % (json.dumps(header).encode(), body))
    return tally.runs


def load(harness: Harness, path: Path | None) -> Checkpoint:
    if path is None or not path.is_file():
        where = f" in {printable(str(path.parent))}" if path else ""
        raise Refused(f"No proof of this target with these options was stopped{where}. {_AGAIN}")
    try:
        with path.open("rb") as file:
            header = json.loads(file.readline())
            if problem := _difference(harness, header):
                raise Refused(f"The proof cannot be continued, as {problem}. {_AGAIN}")
            start = file.tell()
            if hashlib.file_digest(file, "sha256").hexdigest() != header["body"]:
                raise ValueError
            file.seek(start)
            return Checkpoint(*_Unpickler(file).load())
    except (OSError, ValueError, TypeError, KeyError, AttributeError, pickle.UnpicklingError):
        raise Refused(f"{printable(str(path))} is damaged, or cannot be read. {_AGAIN}") from None


def _question(harness: Harness) -> tuple[object, ...]:
    target, settings = harness.target, harness.settings
    asked = (target.name, target.flaw, sorted(target.parameters.items()), settings.faults)
    limits = (settings.slack, settings.bound, settings.max_steps)
    return (
        *asked,
        *limits,
        settings.isolated,
        settings.keep_going,
        bool(settings.graph),
        settings.unexercised,
    )


def _difference(harness: Harness, header: dict[str, Any]) -> str:
    if header["version"] != VERSION:
        return f"its file is of version {describe(header['version'], 20)}, not {VERSION}"
    if header["python"] != versions(harness.loop):
        return f"it was begun with {describe(header['python'], 60, str)}"
    for file, digest in header["files"].items():
        if _digest_of(file) != digest:
            return f"{printable(file)} has changed"
    for name, _ in sorted(_environment(harness).items() ^ header["environment"].items()):
        return f"the environment variable {printable(name)} has changed"
    if header["start"] != harness.states.names.digest.hex():
        return "the program's globals or arguments are not what they were"
    return ""


def _environment(harness: Harness) -> dict[str, str]:
    """The variables whose names are in the program's code. A value may be a secret."""
    names = harness.leftovers.reach.names.intersection(os.environ)
    return {name: hashlib.sha256(os.fsencode(os.environ[name])).hexdigest() for name in names}


def _digest_of(file: str, unchanged_since: float = inf) -> str | None:
    if not (path := Path(file)).is_file():
        return None
    if path.stat().st_mtime > unchanged_since:
        return "edited during the proof"
    with path.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()[:16]


class _Unpickler(pickle.Unpickler):
    """Builds only a proof's own records, whatever the file holds."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _PLAIN_CLASSES or (
            module.startswith(_OWN_CLASSES) and "." not in name
        ):
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(name)
