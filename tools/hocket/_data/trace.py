"""The trace file: a story, and what it takes to run it again."""

import hashlib
import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import attrs
import cattrs
from cattrs.preconf.json import make_converter

from hocket._data.errors import Refused
from hocket._data.model import Model
from hocket._data.schedule import Recording
from hocket._data.story import Story
from hocket._data.text import describe, printable

FORMAT, VERSION = "hocket-trace", 2
MOST_BYTES = 256 * 2**20
MOST_SCHEDULE_ENTRIES = 20_000_000


@attrs.frozen
class Nearest:
    """A passing run that makes the failing run's decisions up to the step `parts_at`."""

    parts_at: int
    story: Story


@attrs.frozen(kw_only=True)
class Trace:
    target: str
    # What `hocket replay` loads. A file's path is relative to the trace's own folder.
    reference: str | None = None
    flaw: str | None = None
    parameters: dict[str, bool | int | float | str] = attrs.Factory(dict)
    # For a pytest test: its node id, and its inputs.
    test: dict[str, str] = attrs.Factory(dict)
    faults: list[str] = attrs.Factory(list)
    seed: int
    random_seed: int
    model: Model = attrs.Factory(Model)
    # Of so many runs in Trio's own batches, how many failed in the same way.
    trio_runs: int = 0
    trio_failures: int = 0
    story: Story
    nearest: Nearest | None = None

    @property
    def deciding_step(self) -> int | None:
        return self.nearest.parts_at if self.nearest else None

    @property
    def recording(self) -> Recording:
        end = self.story.end
        return Recording(
            self.story.schedule, self.random_seed, end.kind, end.signature, end.message
        )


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
    return {"format": FORMAT, "version": VERSION, **_converter().unstructure(trace)}


def save(trace: Trace, folder: Path) -> Path:
    """Writes the trace under a name that follows from its content."""
    text = json.dumps(to_data(trace), separators=(",", ":"))
    label = "-".join(filter(None, (re.sub(r"^[^:\[]*/", "", trace.target), trace.flaw)))
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", label).strip("-")[-80:].lstrip("-") or "trace"
    path = folder / f"{stem}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.json"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            whole = Path(scratch, "trace")
            whole.write_text(text + "\n", encoding="utf-8")
            whole.replace(path)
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
        data = json.loads(content)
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
    if type(data.get("version")) is int and data["version"] == 1:
        data = _from_version_1(data)
    if (version := data.get("version")) != VERSION:
        advice = " Upgrade Hocket to read it." if type(version) is int and version > VERSION else ""
        raise Refused(
            f"{source} has trace format version {describe(version, 20)}, "
            f"and this Hocket reads versions up to {VERSION}.{advice}"
        )
    try:
        trace = _converter().structure(data, Trace)
    except cattrs.BaseValidationError as error:
        problem = printable(cattrs.transform_error(error)[0])
        raise Refused(f"{source} is damaged: {problem}.") from None
    for story in [trace.story, trace.nearest.story] if trace.nearest else [trace.story]:
        if problem := _inconsistency(story):
            raise Refused(f"{source} is damaged: {problem}.")
    return trace


def _from_version_1(data: dict[str, Any]) -> dict[str, Any]:
    return data | {"version": 2, "model": {"original": True}}


def _inconsistency(story: Story) -> str:
    if len(story.schedule) > MOST_SCHEDULE_ENTRIES:
        return f"its schedule is longer than {MOST_SCHEDULE_ENTRIES:,} entries"
    if story.schedule and not isinstance(story.schedule[0], str):
        return "its schedule begins with a choice"
    lanes = {*story.cycle}
    places = {story.end.place}
    for step in story.steps:
        lanes.update((step.lane, *step.woke, *step.withdrew))
        places.update((step.place, *(event.place for event in step.events)))
    for wait in story.waits:
        lanes.update((wait.lane, *wait.holders))
        places.add(wait.place)
    if lanes - story.lanes.keys():
        return "it names a task that it does not list"
    if any(place is not None and not 0 <= place < len(story.places) for place in places):
        return "it names a source line that it does not list"
    return ""
