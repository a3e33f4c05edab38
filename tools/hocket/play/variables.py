"""The variables of the player's own code, as they stand where a run was stopped."""

from collections.abc import Iterable, Mapping
from itertools import islice

from hocket._engine import Run
from hocket._observe.accesses.glances import glance
from hocket._state.ownership import Owners

_MOST_TASKS, _MOST_VARIABLES = 50, 20

Variables = dict[str, dict[str, str]]
GLOBALS = ""


def variables_of(run: Run, roots: Iterable[object]) -> Variables:
    """By each task's path, and under `GLOBALS`."""
    found: Variables = {GLOBALS: {}}
    owners = Owners(roots)
    for task, strand in islice(run.strands.tasks.items(), _MOST_TASKS):
        for frame, _ in reversed(run.loop.frames_of(task)):
            if owners.of_globals(names := frame.f_globals) == "program":
                found.setdefault(strand.path, {}).update(_data(frame.f_locals))
                used = {name: names[name] for name in frame.f_code.co_names if name in names}
                found[GLOBALS].update(_data(used))
    return found


def _data(names: Mapping[str, object]) -> dict[str, str]:
    """Without code, and objects such as nurseries whose text says only what they are."""
    values = (
        (name, glance(value))
        for name, value in names.items()
        if not (name == "_" or name.startswith("__") or callable(value))
    )
    told = ((name, text) for name, text in values if not text.startswith("<"))
    return dict(islice(told, _MOST_VARIABLES))
