"""Where each step of a run stops, and whom it wakes: enough to compare two runs, and cheap."""

from typing import ClassVar, NamedTuple

from hocket._data.story import Line
from hocket._engine import Frames, Observer, Run, Strand, user_line

MOST_STOPS = 20_000


class Stop(NamedTuple):
    function: str
    line: Line | None
    woken: list[str]

    def __str__(self) -> str:
        where = f"stops at {self.line.short}" if self.line else "stops"
        return f"{where} with {', '.join(self.woken) or 'no task'} made ready"


class Stops(Observer):
    findings: ClassVar[tuple[str, ...]] = ("stops",)

    def __init__(self) -> None:
        self.stops: list[Stop] = []

    def run_begins(self, run: Run) -> None:
        self.run = run

    def step_ends(self, strand: Strand) -> None:
        self.stop(strand)

    def stop(self, strand: Strand) -> tuple[Frames, Line | None]:
        run = self.run
        parked = run.threads.parked.get(strand) if run.threads else None
        frames = (
            parked.frames() if parked else run.loop.frames_of(strand.task) if strand.task else []
        )
        line = user_line(frames)
        if len(self.stops) < MOST_STOPS:
            woken = [other.path for other in run.strands.woken]
            woken.sort()  # During a search, `sorted` is wrapped.
            self.stops.append(Stop(strand.function, line, woken))
        return frames, line
