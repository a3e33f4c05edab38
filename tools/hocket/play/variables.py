"""The variables of the player's own code, as they stand where a run was stopped."""

from collections.abc import Mapping
from itertools import islice
from types import ModuleType

from hocket._core import Run, awaiting, is_users
from hocket._data.text import describe

_MOST_TASKS, _MOST_VARIABLES, _LENGTH = 50, 20, 80

Variables = dict[str, dict[str, str]]
GLOBALS = ""


def variables_of(run: Run) -> Variables:
    """By each task's path, and under `GLOBALS`."""
    found: Variables = {GLOBALS: {}}
    for task, strand in islice(run.runner.tasks.items(), _MOST_TASKS):
        for frame, _ in reversed(awaiting(task)):
            if is_users(frame):
                found.setdefault(strand.path, {}).update(_data(frame.f_locals))
                used = {name: frame.f_globals.get(name, id) for name in frame.f_code.co_names}
                found[GLOBALS].update(_data(used))
    return found


def _data(names: Mapping[str, object]) -> dict[str, str]:
    """Without code, and objects such as nurseries whose text says only what they are."""
    values = (
        (name, describe(value, _LENGTH))
        for name, value in names.items()
        if not (name.startswith("__") or callable(value) or isinstance(value, ModuleType))
    )
    told = ((name, text) for name, text in values if not text.startswith(("<", "_TaskStatus")))
    return dict(islice(told, _MOST_VARIABLES))
