"""The trace file: a story, and what it takes to run it again."""

import errno
import hashlib
import os
import re
import tempfile
from functools import cache
from json import dumps, loads  # Importing a target may replace them.
from pathlib import Path
from typing import Any

import attrs
import cattrs
from cattrs.preconf.json import make_converter

from hocket._data.errors import Refused
from hocket._data.model import Model
from hocket._data.packing import pack, unpack
from hocket._data.schedule import Recording, folded
from hocket._data.story import Story, named_lanes
from hocket._data.text import describe, printable

FORMAT, VERSION = "hocket-trace", 4
MOST_BYTES = 256 * 2**20
MOST_SCHEDULE_ENTRIES = 20_000_000
_MOST_BYTES_IN_FULL = 48 * 2**20
_AFTER_STEP = r"return to the state after step (\d[\d,]{0,12})"
_MOST_PLAIN_ENTRIES = 100_000  # A longer schedule is packed.


@attrs.frozen
class Nearest:
    """A passing run that makes the failing run's decisions up to the step `parts_at`."""

    parts_at: int
    story: Story
    # The steps of the pair whose order decides the failure: the one that comes first in the failing
    # run, and the one that comes first here. Empty if no pair does. Older traces have None.
    race: list[int] | None = None


@attrs.frozen(kw_only=True)
class Trace:
    target: str
    # What `hocket replay` loads. A file's path is relative to the trace's own folder.
    reference: str | None = None
    loop: str = "trio"
    is_plain: bool = False  # Whether the program is a plain function, which cannot see that loop.
    flaw: str | None = None
    parameters: dict[str, bool | int | float | str] = attrs.Factory(dict)
    # For a pytest test: its node id, and its inputs.
    test: dict[str, str] = attrs.Factory(dict)
    faults: list[str] = attrs.Factory(list)
    slack: float = 0.0
    seed: int
    random_seed: int
    model: Model = attrs.Factory(Model)
    # Of so many runs in the loop's own order, how many failed in the same way.
    trio_runs: int = 0
    trio_failures: int = 0
    story: Story
    nearest: Nearest | None = None

    @property
    def deciding_step(self) -> int | None:
        return self.nearest.parts_at if self.nearest else None

    @property
    def recording(self) -> Recording:
        return Recording.of(self.story.schedule, self.random_seed, self.story.end)


@cache  # It compiles a function for each class.
def _converter() -> cattrs.Converter:
    converter = make_converter(omit_if_default=True)
    for kind in (str, int, bool):
        converter.register_structure_hook(kind, _exactly)
    converter.register_structure_hook(float, _finite)
    return converter


def _exactly(value: object, kind: type) -> object:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}")
    return value


def _finite(value: object, _: type) -> float:
    if not (isinstance(value, int | float) and 0 <= value < 2**40):
        raise TypeError("expected a time")
    return float(value)


def to_data(trace: Trace) -> dict[str, Any]:
    data = {"format": FORMAT, "version": VERSION, **_converter().unstructure(trace)}
    for story in _stories(data):
        if len(story["schedule"]) > _MOST_PLAIN_ENTRIES:
            story["schedule"] = pack(story["schedule"])
    return data


def _stories(data: dict[str, Any]) -> list[dict[str, Any]]:
    holders = [holder for holder in (data, data.get("nearest")) if isinstance(holder, dict)]
    return [holder["story"] for holder in holders if isinstance(holder.get("story"), dict)]


def _as_text(trace: Trace) -> str:
    """Tells less of the run until it can be read back. A replay tells it in full again."""
    kept = len(trace.story.steps) // 2
    while True:
        text = dumps(to_data(trace), separators=(",", ":"))
        if len(text) < _MOST_BYTES_IN_FULL or kept <= 1:
            break
        kept = max(1, min(kept // 2, kept * _MOST_BYTES_IN_FULL // len(text)))
        nearest = trace.nearest
        nearest = nearest and attrs.evolve(nearest, story=nearest.story.abridged(kept))
        trace = attrs.evolve(trace, story=trace.story.abridged(kept), nearest=nearest)
    if len(text) >= MOST_BYTES or len(trace.story.schedule) > MOST_SCHEDULE_ENTRIES:
        raise OSError(errno.EFBIG, "the run is too large for a trace")
    return text


def file_stem(target: str, flaw: str | None) -> str:
    label = "-".join(filter(None, (re.sub(r"^[^:\[]*/", "", target), flaw)))
    return re.sub(r"[^A-Za-z0-9_]+", "-", label).strip("-")[-80:].lstrip("-") or "trace"


def write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        whole = Path(scratch, "whole")
        whole.write_bytes(content)
        whole.replace(path)


def save(trace: Trace, folder: Path) -> Path:
    """Writes the trace under a name that follows from its content."""
    stem = file_stem(trace.target, trace.flaw)
    try:
        text = _as_text(trace)
        path = folder / f"{stem}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.json"
        write_whole(path, f"{text}\n".encode())
    except OSError as error:
        found = trace.story.end
        lost = f" The run to save failed with {found.message}." if found.failed else ""
        raise Refused(f"Traces cannot be saved in {folder}: {error.strerror}.{lost}") from None
    return path


def read(path: str | os.PathLike[str]) -> Trace:
    try:
        with open(path, "rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MOST_BYTES
            content = b"" if too_large else file.read(MOST_BYTES + 1)
        if too_large or len(content) > MOST_BYTES:
            raise Refused(f"{path} is larger than a trace may be ({MOST_BYTES // 2**20} MiB).")
        data = loads(content)
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    except RecursionError:
        raise Refused(f"{path} is nested too deeply to be a trace.") from None
    except ValueError as error:
        raise Refused(f"{path} is cut short or is not JSON: {error}.") from None
    return from_data(data, str(path))


def from_data(data: object, source: str) -> Trace:
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise Refused(f"{source} is not a Hocket trace.")
    for old, migrate in enumerate((_from_version_1, _from_version_2, _from_version_3), 1):
        if type(data.get("version")) is int and data["version"] == old:
            data = migrate(data)
    if (version := data.get("version")) != VERSION:
        advice = " Upgrade Hocket to read it." if type(version) is int and version > VERSION else ""
        raise Refused(
            f"{source} has trace format version {describe(version, 20)}, "
            f"and this Hocket reads versions up to {VERSION}.{advice}"
        )
    try:
        for told in _stories(data):
            if isinstance(told.get("schedule"), dict):
                told["schedule"] = unpack(told["schedule"], MOST_SCHEDULE_ENTRIES)
        trace = _converter().structure(data, Trace)
    except ValueError as error:
        raise Refused(f"{source} is damaged: {error}.") from None
    except cattrs.BaseValidationError as error:
        problem = printable(cattrs.transform_error(error)[0])
        raise Refused(f"{source} is damaged: {problem}.") from None
    for story in [trace.story, trace.nearest.story] if trace.nearest else [trace.story]:
        if problem := _inconsistency(story):
            raise Refused(f"{source} is damaged: {problem}.")
    return trace


def _from_version_3(data: dict[str, Any]) -> dict[str, Any]:
    if isinstance(model := data.get("model", {}), dict):
        model = {"version": 3} | model
    return data | {"version": 4, "model": model}


def _from_version_2(data: dict[str, Any]) -> dict[str, Any]:
    for story in _stories(data):
        # Some have the loop of a livelock only in their message, which then had these words.
        end: Any = story.get("end")
        is_a_livelock = isinstance(end, dict) and end.get("kind") == "livelock"
        if is_a_livelock and (found := re.search(_AFTER_STEP, str(end.get("message")))):
            end.setdefault("loop_from", int(found[1].replace(",", "")))
    if isinstance(model := data.get("model", {}), dict):
        model = model | {"version": 1 if model.get("original") else 2}
    return data | {"version": 3, "model": model}


def _from_version_1(data: dict[str, Any]) -> dict[str, Any]:
    for story in _stories(data):
        if isinstance(lanes := story.get("lanes"), dict) and (new := folded(lanes)):
            story.update(_renamed(story, new))
    return data | {"version": 2, "model": {"original": True}}


def _renamed(data: Any, new: dict[str, str], depth: int = 6) -> Any:
    if isinstance(data, list) and depth:
        return [_renamed(item, new, depth - 1) for item in data]
    if isinstance(data, dict) and depth:
        return {new.get(key, key): _renamed(item, new, depth - 1) for key, item in data.items()}
    return new.get(data, data) if isinstance(data, str) else data


def _inconsistency(story: Story) -> str:
    if len(story.schedule) > MOST_SCHEDULE_ENTRIES:
        return f"its schedule is longer than {MOST_SCHEDULE_ENTRIES:,} entries"
    if story.schedule and not isinstance(story.schedule[0], str):
        return "its schedule begins with a choice"
    places = {story.end.place, *(wait.place for wait in story.waits)}
    for step in story.steps:
        places.update((step.place, *(event.place for event in step.events)))
        places.update(event.caller for event in step.events)
        places.update(access.place for access in step.accesses)
    if named_lanes(story.steps, story.waits, story.cycle) - story.lanes.keys():
        return "it names a task that it does not list"
    if any(place is not None and not 0 <= place < len(story.places) for place in places):
        return "it names a source line that it does not list"
    return ""
