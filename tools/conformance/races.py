"""The races that Codex's tools can set up. An outcome is what the race and each later step give."""

import attrs

import hocket
from conformance.on_hocket import play
from conformance.scripts import OK, Script, show_step
from hocket_actors import Design
from hocket_scenarios import INVARIANTS, scenario


@attrs.frozen
class Race:
    summary: str
    text: str

    @property
    def script(self) -> Script:
        return Script.parse(self.text)

    def outcome(self, results: list[str]) -> str:
        """A later step that simply worked is left out."""
        steps = list(zip(self.script.steps, results, strict=True))
        raced = next(index for index, (step, _) in enumerate(steps) if len(step) > 1)
        later = (f"{show_step(step)}: {it}" for step, it in steps[raced + 1 :] if it != OK)
        return "; ".join((steps[raced][1], *(it.removeprefix(". ") for it in later)))


_IDLE_C = "root spawn a m1; root spawn c m2; c finish m3"
_WAKE_C = "a finish m12; root follow c m13; . seen c"
_V1 = "version=v1 max_depth=2: root spawn a m1"

RACES = {
    "two-follow-ups": Race(
        "Two agents follow up one that is cold, and one slot can be had",
        f"capacity=2: {_IDLE_C}; root spawn d m4; d finish m5;"
        "root follow c m10 || a follow c m11; c step; . seen c",
    ),
    "two-loads": Race(
        "The same, and two slots are free",
        "capacity=3: root spawn a m1; root spawn c m2; c finish m3; . kill; root follow a m4;"
        "root follow c m10 || a follow c m11; c step; . seen c",
    ),
    "two-spawns": Race(
        "Two agents spawn, and one slot can be had",
        f"capacity=2: {_IDLE_C}; root spawn d m10 || a spawn a/e m11; . loaded",
    ),
    "send-to-victim": Race(
        "Queue-only mail is sent to an agent that a spawn evicts",
        f"capacity=2: {_IDLE_C}; root spawn d m10 || a send c m11; {_WAKE_C}",
    ),
    "follow-up-to-victim": Race(
        "A follow-up is sent to an agent that a spawn evicts",
        f"capacity=2: {_IDLE_C}; root spawn d m10 || a follow c m11; . running; {_WAKE_C}",
    ),
    "interrupt-victim": Race(
        "An agent that a spawn evicts is interrupted",
        f"capacity=2: {_IDLE_C}; root spawn d m10 || a interrupt c; {_WAKE_C}",
    ),
    "result-to-victim": Race(
        "A child finishes as a spawn evicts its parent",
        "capacity=2: root spawn a m1; a spawn a/g m2; a finish m3;"
        "root spawn d m10 || a/g finish m11; root follow a m12; . seen a",
    ),
    "follow-up-at-the-end": Race(
        "A follow-up arrives as its target finishes",
        "root spawn a m1; root follow a m10 || a finish m11; . seen a; a finish m12;"
        "root step; . seen root",
    ),
    "interrupt-at-the-end": Race(
        "An interrupt arrives as its target finishes",
        "root spawn a m1; root interrupt a || a finish m11; root list; . seen root",
    ),
    "v1-input-at-the-end": Race(
        "V1: input arrives as its target finishes",
        f"{_V1}; root follow a m10 || a finish m11; . seen a; a finish m12; root step; . seen root",
    ),
    "v1-input-and-close": Race(
        "V1: an agent is sent input as it is closed",
        f"{_V1}; root spawn c m2; c finish m3; root close c || a follow c m11; . loaded",
    ),
    "v1-spawn-and-close": Race(
        "V1: an agent spawns as it is closed",
        f"{_V1}; root close a || a spawn a/g m11; . loaded; . running",
    ),
    "v1-resume-and-close": Race(
        "V1: an agent is resumed as it is closed",
        f"{_V1}; root spawn c m2; c finish m3; root close c || a resume c; . loaded; . edges",
    ),
    "v1-two-resumes": Race(
        "V1: two agents resume one that is closed",
        f"{_V1}; root spawn c m2; c finish m3; root close c; root resume c || a resume c; . edges",
    ),
}


@scenario("race", "Two calls that Codex's tools can make at once", isolated=True)
async def race(design: Design | None, *, name: str = "two-follow-ups") -> str:
    """Codex's designs are held to no invariant, so that a proof goes on to list every outcome."""
    if name not in RACES:
        raise hocket.Refused(f"There is no race {name!r}. The races are {', '.join(RACES)}.")
    invariants = () if design and design.release else INVARIANTS
    outcome = RACES[name].outcome(await play(design, RACES[name].script, invariants))
    hocket.sometimes(outcome, True)  # So that the report lists it.
    return outcome
