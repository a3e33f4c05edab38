"""Gives each run of a search the same start, by undoing what the run before it left behind.

Looking at everything after every run would cost more than a short run does. So a search that can
start again looks each time only at what is small or has changed before, and at the rest as often
as a small share of its time allows, and at its end. A change that is found late may have misled the
runs in between: that is `Stale`, and the search starts again, now watching that object.
"""

import abc
import importlib._bootstrap
import os
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from hocket._core import Line, Patches, Run, active
from hocket._data.errors import Refused
from hocket._data.text import describe
from hocket._observe.state import facets
from hocket._observe.state.apart import apart_from_the_run
from hocket._observe.state.files import Journal
from hocket._observe.state.owners import Owners
from hocket._observe.state.reach import Batch, Reach
from hocket._observe.state.snapshot import Saved, alone, changes, cost_of
from hocket._world.outsiders import Outsiders

# In the units of `cost_of`, in which a step takes about 150.
SMALL_FOR_SAMPLING, SMALL_FOR_A_PROOF = 150, 5_000
_CREDIT_FOR_A_RUN, _CREDIT_FOR_A_STEP, _FIRST_CREDIT = 2, 0.2, 20_000
_COST_OF_A_BATCH = 50
_MOST_RESTARTS = 3
_MOST_WATCHED_ALONE = 100


class Stale(BaseException):
    """Some runs did not start from the first state. It has been restored, so search again."""


class CannotUndo(Refused):
    def __init__(self, saved: Saved, name: str) -> None:
        self.saved, self.name = saved, name
        super().__init__(self.text(None))

    def text(self, line: Line | None) -> str:
        return (
            f"A run changed {self.name}{f' at {line.short}' if line else ''}, and Hocket cannot "
            f"undo a change to this {type(self.saved.object).__name__}. Every run must start from "
            "the same state, so build it inside the program, or in a function-scoped fixture."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Refused, self.args


class Leftovers:
    def __init__(
        self, roots: Mapping[str, object], patches: Patches, scratch: os.PathLike[str] | None = None
    ) -> None:
        self._owners = Owners(roots.values())
        self.reach = Reach(self._owners)
        self._journal = Journal(scratch, patches)
        self._always: list[Batch] = self.reach.add(roots)
        watched = (it for batch in self._always if not batch.of_library for it in batch.objects)
        if thread := Outsiders.current.sharing(watched):  # Its writes must not be undone.
            raise Refused(
                f"Hocket cannot control this program: it shares data with the thread "
                f"{describe(thread.name)}, which is older than the run. Start it in the program."
            )
        self._seldom: list[Batch] = []
        self._seldom_cost = 0
        self._credit: float = _FIRST_CREDIT
        self._unchecked_runs = self._restarts = 0
        self._can_restart = False
        self._promoted: set[int] = set()
        self.thoroughness_paid = False  # Whether `be_thorough` led to a change being found.
        self.skipped = False  # Whether some run began without a look at everything.
        self._imported: list[str] = []  # Modules that must be imported afresh by each run.
        self._importing = 0
        self._loaded: list[str] = []
        self.pending: Run | None = None  # The run whose changes are still to be undone.
        self.last_run: Run | None = None
        self.has_undone = False  # Whether some run made a change that would have lasted.
        self._registrations = abc.get_cache_token()
        loader: Any = importlib._bootstrap
        patches.replace(loader, "_load_unlocked", partial(self._load, loader._load_unlocked))

    def economise(self, small: int) -> None:
        """From now on `Stale` may be raised. `small` is what a look after each run may cost."""
        batches, self._always, self._can_restart = self._always, [], True
        for cost, _, batch in sorted((cost_of(it), n, it) for n, it in enumerate(batches)):
            is_code = batch.objects and callable(batch.objects[0]) and not batch.facet.measured
            if batch.facet.write is None or (cost <= small and (small > 1_000 or not is_code)):
                self._always.append(batch)
                small -= cost
            else:
                self._seldom.append(batch)
                self._seldom_cost += cost + _COST_OF_A_BATCH

    def be_thorough(self) -> None:
        self._always += self._seldom
        self._promoted = set(map(id, self._seldom))
        self._seldom, self._seldom_cost, self.skipped = [], 0, False

    @property
    def files_read(self) -> set[str]:
        return self._journal.files_read

    def cost_of_a_look(self) -> int:
        """At everything, in the units of `cost_of`."""
        return sum(map(cost_of, self._always)) + self._seldom_cost

    def hidden_in(self, run: Run) -> str:
        """What state the latest run has had outside Python's objects."""
        if run.threads is not None:
            return "the program uses threads"
        if self._journal.touched:
            return "the program changes files or the environment"
        if abc.get_cache_token() != self._registrations:
            return "the program registers a class with an ABC"
        return run.hidden

    def changed(self) -> list[Saved]:
        """What the run in progress has changed so far."""
        return changes([*self._always, *self._seldom])

    def undo(self) -> None:
        self._registrations = abc.get_cache_token()
        if (run := self.pending) is None:
            return
        self.pending, self.last_run = None, run
        if self._journal.touched:
            self.has_undone |= self._journal.undo()
        while self._imported:
            _forget(self._imported.pop())
        if found := changes(self._always):
            self.thoroughness_paid |= any(id(it.batch) in self._promoted for it in found)
            self._restore(found)
        if self._seldom:
            self._unchecked_runs += 1
            self._credit += _CREDIT_FOR_A_RUN + _CREDIT_FOR_A_STEP * run.strands.steps
            if self._credit >= self._seldom_cost:
                self._look_at_the_rest()

    def confirm(self) -> None:
        """Undoes everything, including what `undo` would pass over."""
        try:
            self.undo()
        finally:
            self._look_at_the_rest()

    def _look_at_the_rest(self) -> None:
        runs, self._unchecked_runs, self._credit = self._unchecked_runs, 0, 0
        self.skipped |= runs > 1
        if not runs or not (found := changes(self._seldom)):
            return
        self._restore(found)
        if len(found) > _MOST_WATCHED_ALONE:
            self.be_thorough()
        else:
            self._always += [alone(saved) for saved in reversed(found)]
        if self.skipped:  # Earlier runs may have made this change too, and reversed it.
            self._restarts += 1
            if self._restarts >= _MOST_RESTARTS:
                self.be_thorough()
            raise Stale

    def _restore(self, found: list[Saved]) -> None:
        # A dict or set hashes its keys as it is filled, so their attributes come first.
        found = sorted(found, key=lambda saved: isinstance(saved.object, dict | set))
        self.has_undone |= any(saved.facet is not facets.CACHE for saved in found)
        stuck = [saved for saved in found if not saved.restore()]
        # A cache that was emptied, or a package that has gained a submodule, starts anew.
        anew = [it for it in found if it.facet is facets.CACHE or it.facet is facets.GLOBALS]
        emptied = any(it.facet is facets.CACHE and it.contents[0] for it in anew)
        for saved in (*anew, *stuck):
            saved.accept()
        for saved in stuck:
            if not saved.batch.of_library:
                raise CannotUndo(saved, self.reach.name_of(saved.object))
        if emptied and self._can_restart:
            raise Stale

    def _load(self, load: Any, spec: Any) -> Any:
        """A module that a run imports is watched from the moment that it is whole.

        If importing it changes other state, say by registering a plugin, that cannot be undone
        while the module stays. So the program's own is imported again by each run, and what a
        library's did is kept.
        """
        if active.run is None:
            return load(spec)
        if self._importing:
            self._loaded.append(spec.name)
            return load(spec)
        with apart_from_the_run():
            before = {(id(it.batch), it.position): it.now() for it in self.changed()}
        is_own = self._owners.of_globals({"__name__": spec.name, "__file__": spec.origin or ""})
        self._loaded = [spec.name]
        self._importing += 1
        paused, self._journal.paused = self._journal.paused, is_own != "program"
        touched, self._journal.touched = self._journal.touched, False
        try:
            return load(spec)
        finally:
            self._importing -= 1
            outside, self._journal.paused = self._journal.touched, paused
            self._journal.touched |= touched
            with apart_from_the_run():
                self._adopt(before, outside)
            self._journal.watch_databases()

    def _adopt(self, before: Mapping[tuple[int, int], facets.Contents], outside: bool) -> None:
        effects = [
            it
            for it in self.changed()
            if not it.facet.same(it.now(), before.get((id(it.batch), it.position), it.contents))
        ]
        loaded = {name: sys.modules[name] for name in self._loaded if name in sys.modules}
        own = [name for name in loaded if self._owners.of_module(name) == "program"]
        if own and (outside or any(not it.batch.of_library for it in effects)):
            self._imported += own
            effects = [it for it in effects if it.batch.of_library]
            loaded = {name: module for name, module in loaded.items() if name not in own}
        for saved in effects:
            saved.accept()
        wanted = {
            name: it for name, it in loaded.items() if name in own or name in self.reach.names
        }
        self._always += self.reach.add(wanted)


def _forget(name: str) -> None:
    module = sys.modules.pop(name, None)
    package, _, last = name.rpartition(".")
    if getattr(sys.modules.get(package), "__dict__", {}).get(last, facets.UNSET) is module:
        delattr(sys.modules[package], last)
