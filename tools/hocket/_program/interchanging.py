"""`hocket.interchangeable`: the claim that lets a proof take tasks for one another."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from hocket._data.text import describe
from hocket._engine import Group, Run, active
from hocket._program.unordered import UnorderedDict

_DICTS = (dict, defaultdict, Counter, UnorderedDict)  # Their entries are all of their state.


def interchangeable(
    names: Iterable[str],
    *values: Iterable[str],
    tables: Iterable[list[Any] | dict[Any, Any]] = (),
) -> None:
    """Claims that these tasks differ only in their names, so that `prove` may swap them.

    Call it just after starting them. Each of `values` has a string for each task that goes with
    it, such as its message. `tables` are lists with an item for each task, or dicts by those
    strings, whose order plays no part. `prove` checks the claim on sampled runs.
    """
    run = active.run
    if run is None or run.loop.keeps_order:  # There the first task is always the first to begin.
        return
    rows, tables = tuple(map(tuple, (names, *values))), list(tables)
    if problem := _problem(run, rows, tables):
        run.refuse(f"hocket.interchangeable {problem}")
    paths = []
    for name in rows[0]:
        found = [it for task, it in run.strands.tasks.items() if run.loop.name_of(task) == name]
        if len(found) != 1 or found[0].steps:
            run.refuse(f"hocket.interchangeable needs one task named {name!r}, yet to take a step")
        paths.append(found[0].path)
    if len(paths) > 1:
        run.tables += tuple((len(run.groups), table) for table in tables)
        run.groups += (Group(tuple(paths), rows),)


def _problem(run: Run, rows: tuple[tuple[str, ...], ...], tables: list[Any]) -> str:
    taken = {it for group in run.groups for row in group.rows for it in row}
    for row in rows:
        if len(row) != len(rows[0]):
            return f"has {len(rows[0])} tasks, but {len(row)} values in {describe(row, 60)}"
        for value in row:
            if type(value) is not str or not value:
                return (
                    f"takes strings, not {describe(value, 40)}. A task's own objects need no "
                    "mention, and a number cannot be told from any other"
                )
            if value in taken:
                return f"is given {value!r} twice in one run. Give each task a name of its own"
            taken.add(value)
    for table in tables:
        if not (type(table) in _DICTS or (type(table) is list and len(table) == len(rows[0]))):
            given = f"the {type(table).__name__} {describe(table, 60)}"
            return f"takes dicts, and lists with an item for each task, not {given}"
    return ""
