"""Gives each run of a search the same start, by undoing what the run before it left behind.

Only what can be put back exactly is undone. Any other change raises `CannotUndo`, and the search
then starts again with a fork for each run.

Looking at everything after every run would cost more than a short run does. So a search that can
start again looks each time only at what is small or has changed before, and at the rest as often
as a small share of its time allows, and at its end. A change that is found late may have misled the
runs in between: that is `Stale`, and the search starts again, now watching that object.
"""

import abc
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from math import inf
from typing import Any

from hocket._boundary import Boundary, drop_unwritten
from hocket._cpython import private
from hocket._data.errors import Refused
from hocket._data.text import describe
from hocket._engine import Patches, Run, active, uncontrolled
from hocket._state import facets, process
from hocket._state.ownership import Owners
from hocket._state.reach import Batch, Reach
from hocket._state.snapshot import Saved, alone, changes, cost_of
from hocket._state.tripwire import Tripwire
from hocket._state.unseen import rebinds_functions, unseen_changes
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
    """It is a refusal only where there is no fork."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        super().__init__(
            f"Every run must start from the same state, but {reason}, which Hocket cannot undo "
            "here. Build that inside the program."
        )


class Leftovers:
    findings = ("imported",)

    def __init__(
        self, roots: Mapping[str, object], patches: Patches, boundary: Boundary, most: float = inf
    ) -> None:
        """If the program reaches over the `most` objects, nothing is undone, so make one run."""
        self._owners = Owners(roots.values())
        self._boundary = boundary
        self.reach = Reach(self._owners, most)
        self._always: list[Batch] = self.reach.add(roots)
        watched = (it for batch in self._always if not batch.of_library for it in batch.objects)
        if thread := Outsiders.current.sharing(watched):
            raise Refused(
                f"Hocket cannot control this program: it shares data with the thread "
                f"{describe(thread.name)}, which is older than the run. Start it in the program."
            )
        self._always *= not self.reach.is_partial
        for facet, it in ((process.ENVIRONMENT, process.VARIABLES), (process.SETTINGS, None)):
            self._always.append(Batch(facet, [it], [facet.read(it)], of_library=True))
        self._seldom: list[Batch] = []
        self._tripwire: Tripwire | None = None
        self._seldom_cost = 0
        self._credit: float = _FIRST_CREDIT
        self._unchecked_runs = self._restarts = 0
        self._promoted: set[int] = set()
        self.found_eagerly = False  # Whether `check_eagerly` led to a change being found.
        self.skipped = False  # Whether some run began without a look at everything.
        self.imported: list[str] = []  # By runs, less the program's own modules.
        self._loaded: list[str] | None = None  # By the import that is under way.
        self._inexact: CannotUndo | None = None
        self.pending: Run | None = None  # The run whose changes are still to be undone.
        self.would_last = False  # Whether some run made a change that later code might rely on.
        self.has_undone = False
        self._registrations = abc.get_cache_token()
        self._importing_ahead = False
        patches.replace(*private.LOADER, partial(self._load, getattr(*private.LOADER)))
        Patches.replaced.clear()
        for file in self.reach.files if Boundary.around else ():
            drop_unwritten(file)

    def check_lazily(self, small: int) -> None:
        """From now on `Stale` may be raised. `small` is what a look after each run may cost."""
        batches, self._always = self._always, []
        for cost, _, batch in sorted((cost_of(it), n, it) for n, it in enumerate(batches)):
            is_code = batch.objects and callable(batch.objects[0]) and not batch.facet.measured
            is_small = cost <= small and (small > 1_000 or not is_code)
            if batch.facet not in process.FACETS and (batch.facet.write is None or is_small):
                self._always.append(batch)
                small -= cost
            else:
                self._seldom.append(batch)
                self._seldom_cost += cost + _COST_OF_A_BATCH

    def check_eagerly(self) -> None:
        self._always += self._seldom
        self._promoted = set(map(id, self._seldom))
        self._seldom, self._seldom_cost, self.skipped = [], 0, False

    def hidden_in(self, run: Run) -> str:
        """What state the latest run has had outside Python's objects."""
        if run.threads is not None:
            return "the program uses threads"
        if self._boundary.touched:
            return "the program changes files, or runs a command"
        if abc.get_cache_token() != self._registrations:
            return "the program registers a class with an ABC"
        return run.hidden

    @property
    def tripwire(self) -> Tripwire:
        """Tells what the run in progress has changed so far, of all that a state takes in."""
        if self._tripwire is None:
            batches = (
                it for it in (*self._always, *self._seldom) if it.facet is not process.SETTINGS
            )
            self._tripwire = Tripwire(batches, rebinds_functions(self.reach))
        return self._tripwire

    def flush(self) -> None:
        """What a run has written to a file that is older than it must meet the boundary now."""
        for file in self.reach.files:
            with suppress(OSError, ValueError):
                file.flush()

    def undo(self) -> None:
        self._registrations = abc.get_cache_token()
        if self._inexact is not None:
            raise self._inexact
        if (run := self.pending) is None:
            return
        self.pending = None
        if found := changes(self._always):
            self.found_eagerly |= any(id(it.batch) in self._promoted for it in found)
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
        self._tripwire = None
        if len(found) > _MOST_WATCHED_ALONE:
            self.check_eagerly()
        else:
            self._always += [alone(saved) for saved in reversed(found)]
        if self.skipped:  # Earlier runs may have made this change too, and reversed it.
            self._restarts += 1
            if self._restarts >= _MOST_RESTARTS:
                self.check_eagerly()
            raise Stale

    def _restore(self, found: list[Saved]) -> None:
        # A dict or set hashes its keys as it is filled, so their attributes come first.
        found = sorted(found, key=lambda saved: isinstance(saved.object, dict | set))
        self.has_undone = True
        self.would_last |= any(saved.facet is not facets.CACHE for saved in found)
        for saved in (stuck := [it for it in found if not it.restore()]):
            saved.accept()
            self._tripwire = None
        # With no fork to turn to, a library's own state is no reason to refuse.
        if stuck := [it for it in stuck if Boundary.around or not it.batch.of_library]:
            is_setting = stuck[0].facet is process.SETTINGS
            name = "a setting of the process" if is_setting else self.reach.name_of(stuck[0].object)
            self._inexact = CannotUndo(f"a run changes {name}")
            raise self._inexact

    def import_ahead(self) -> None:
        """Imports here the libraries that a forked run did, so that the next need not."""
        names, self.imported, self._importing_ahead = self.imported, [], True
        try:
            for name in names:
                with suppress(Exception):
                    import_module(name)
        finally:
            self.imported, self._importing_ahead = [], False

    def _load(self, load: Any, spec: Any) -> Any:
        """A module that a run imports stays, and is watched from the moment that it is whole.

        So does what a library's import changes elsewhere. But if the program's own does, say by
        registering a plugin, every run must import it again.
        """
        if self._loaded is not None:
            self._loaded.append(spec.name)
            return load(spec)
        is_ours = active.run is None and not self._importing_ahead  # It too may add a logger.
        with uncontrolled():
            watched = [*self._always, *self._seldom]
            watched = [it for it in watched if it.facet in process.FACETS or not is_ours]
            before = {(id(it.batch), it.position): it.now() for it in changes(watched)}
        loaded = self._loaded = [spec.name]
        touched = self._boundary.touched
        try:
            return load(spec)
        finally:
            self._loaded = self._tripwire = None
            with uncontrolled():
                effects = [
                    it
                    for it in changes(watched)
                    if not it.facet.same(
                        it.now(), before.get((id(it.batch), it.position), it.contents)
                    )
                ]
                for it in effects:
                    it.accept(since=before.get((id(it.batch), it.position)))
                if not is_ours:
                    self._adopt(loaded, effects, self._boundary.touched != touched)

    def _adopt(self, names: list[str], effects: list[Saved], made_files: bool) -> None:
        loaded = {name: sys.modules[name] for name in names if name in sys.modules}
        owners = {name: self._owners.of_module(name) for name in loaded}
        own = [name for name in loaded if owners[name] == "program" and not self._importing_ahead]
        if own and (made_files or any(not it.batch.of_library for it in effects)):
            self._inexact = CannotUndo(f"importing {own[0]} changes other state")
        self.imported += [name for name in loaded if name not in own]
        self.would_last |= any(owner != "machinery" for owner in owners.values())
        wanted = {
            name: it for name, it in loaded.items() if name in own or name in self.reach.names
        }
        new = self.reach.add(wanted)
        self._always += [it for it in new if it.facet not in process.FACETS]
        self._seldom += [it for it in new if it.facet in process.FACETS]
        if own and Boundary.around and (reason := unseen_changes(self.reach)):
            self._inexact = CannotUndo(reason)
