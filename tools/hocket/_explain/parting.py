"""Tells of the step at which a failing run and its nearest passing run part."""

from hocket._data.story import Event, Step, Story
from hocket._data.trace import Nearest
from hocket._explain.telling import quoted_name


def deciding_choice(story: Story, nearest: Nearest) -> str:
    start, other = (
        f"The nearest passing run parts at step {nearest.parts_at}",
        instead(story, nearest),
    )
    return f"{start}: there {other}." if other else f"{start}."


def instead(story: Story, nearest: Nearest) -> str:
    """What the passing run does in the step in which the two part."""
    here, there = _step(story, nearest.parts_at), _step(nearest.story, nearest.parts_at)
    if here is None or there is None:
        return ""
    if spared := spared_fault(story, nearest):
        healthy = {"split": "TCP does not split it", "latency": "it arrives at once"}
        return healthy.get(spared.kind, "that fault does not strike")
    if here.lane == there.lane:
        choices = [e for e in there.events if e.kind == "choose" and e not in here.events]
        return f"{story.name(here.lane)} chooses {choices[0].text if choices else 'otherwise'}"
    return (
        f"{quoted_name(nearest.story, there.lane)} goes next, not {quoted_name(story, here.lane)}"
    )


def _step(story: Story, number: int) -> Step | None:
    return next((step for step in story.steps if step.number == number), None)


def spared_fault(story: Story, nearest: Nearest) -> Event | None:
    """The fault or split whose absence makes the passing run."""
    here, there = _step(story, nearest.parts_at), _step(nearest.story, nearest.parts_at)
    if here is None or there is None or here.lane != there.lane:
        return None
    return next((event for event in here.mishaps if event not in there.events), None)
