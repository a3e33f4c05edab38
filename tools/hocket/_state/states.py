"""The whole state of a run between two steps, as a digest."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from hocket._cpython.bytecode import with_nested
from hocket._engine import Permutation, Run, Strand, by_place, error_text, symmetry_of, uncontrolled
from hocket._state import network
from hocket._state.contents import CHECKPOINT_COUNTS, DEAD_LOCALS, PEAK_BUFFERS, Opaque
from hocket._state.digests import digest_of
from hocket._state.fingerprint import Walker
from hocket._state.leftovers import Leftovers
from hocket._state.namespaces import Namespace
from hocket._state.naming import Names
from hocket._state.orbits import OrbitWalker, RecastWalker
from hocket._state.process import configured_loggers
from hocket._state.shapes import declare_shapes
from hocket._state.unseen import setters_among
from hocket._world.sets import AGES

declare_shapes(network.SHAPES)

_COST_OF_A_REFERENCE = 5  # In the units of `cost_of`.

# A program whose code mentions one of these names may look at that detail.
_LOOKING_AT = {
    DEAD_LOCALS: "f_locals capture_locals getargvalues getcoroutinelocals getgeneratorlocals",
    CHECKPOINT_COUNTS: "assert_checkpoints assert_no_checkpoints _cancel_points _schedule_points",
    PEAK_BUFFERS: "peak_buffer_used statistics",
}
# These show state that is in no object which the program holds.
_BEYOND_THE_WALKER = frozenset(
    {"collect", "get_objects", "get_referrers", "getrefcount", "finalize", "getsizeof"}
    | {"pipe", "pipe2", "lseek", "eventfd", "memfd_create", "__sizeof__"}
)
_THEIR_MODULES = frozenset({"gc", "sys", "weakref", "os", "posix"})


Order = Callable[[Strand], Any]


class State(NamedTuple):
    digest: bytes | None  # None for a state that is equal to no other.
    size: int  # The references that were followed.
    obstacle: str = ""  # Why there is no digest.


class States:
    """Digests compare across processes, as long as `details` is the same for both."""

    def __init__(self, leftovers: Leftovers, details: set[str]) -> None:
        self._leftovers, reach = leftovers, leftovers.reach
        with uncontrolled():
            self.names = Names(reach)
        self.details = details
        self._walker = Walker(self.names, details)
        self._orbit_walker = OrbitWalker(self.names, details)
        self._functions = self._objects = 0
        self._mentioned: set[str] = set()  # By the program's own code.
        self._size_of_a_look = 0
        self._beyond = ""
        self._read_the_code()

    def of(
        self,
        run: Run,
        more: Iterable[object],
        normalise: Callable[[float], object] | None = None,
        labels: Mapping[int, str] | None = None,
        order: Order = by_place,
    ) -> State:
        """`normalise` gives what counts of a float, such as a deadline's distance from now."""

        def tokens() -> list[object]:
            roots = [*_holdings(run, order), *more, *self._of_the_process(self._walker)]
            return self._walker.tokens(roots, labels or {})

        return self._digested(run, tokens, normalise)

    def of_orbit(
        self,
        run: Run,
        arrange: Callable[[Permutation], tuple[Order, Iterable[object]]],
        labels: Mapping[int, str],
        order: Order,
        normalise: Callable[[float], object] | None,
    ) -> State:
        """The same whichever of the interchangeable tasks is which.

        `arrange` is told how they have been ranked, and gives the `order` and `more` for that.
        """
        walker, tasks = self._orbit_walker, _tasks(run, order)

        def roots(ranks: Permutation) -> list[object]:
            ranked, more = arrange(ranks)
            return [*_holdings(run, ranked, ranks), *more, *self._of_the_process(walker)]

        return self._digested(run, lambda: walker.tokens_of(run, tasks, roots, labels), normalise)

    @uncontrolled()
    def recast(self, run: Run, order: Permutation) -> tuple[list[Any], bool]:
        """The tokens of a state with the interchangeable tasks in that order, if it can be seen.

        They come with whether they are in one order. This adds nothing to `details`.
        """
        walker = RecastWalker(self.names, set(self.details), order)

        def roots(ranks: Permutation) -> list[object]:
            moved = symmetry_of(run.groups).moving(ranks)
            holdings = _holdings(run, lambda it: (len(moved[it.path]), moved[it.path]), ranks)
            return [*holdings, *self._of_the_process(walker)]

        with suppress(Opaque):
            if not self.hidden_in(run):
                tokens = walker.tokens_of(run, _tasks(run, by_place), roots, {})
                network.number_descriptors(run, tokens)
                return tokens, not walker.has_ties
        return [], True

    @uncontrolled()
    def _digested(
        self,
        run: Run,
        tokens: Callable[[], list[object]],
        normalise: Callable[[float], object] | None,
    ) -> State:
        try:
            if len(self._leftovers.reach.objects) > self._objects:
                self._read_the_code()
            found = tokens()
            if normalise is not None:
                found = [normalise(it) if type(it) is float else it for it in found]
            network.number_descriptors(run, found)
            return State(digest_of(found), len(found) + self._size_of_a_look)
        except Opaque as reason:
            return State(None, reason.size, str(reason))
        except Exception as error:
            return State(None, 0, f"Hocket failed to read an object ({error_text(error)})")

    def hidden_in(self, run: Run) -> str:
        """What this run holds that no digest shows."""
        if reason := self._leftovers.hidden_in(run):
            return reason
        if AGES in self.details:
            return "the program iterates a set of objects, whose order follows their ages"
        if self.names.opaque:
            return f"Hocket cannot see into a shared object of type {self.names.opaque}"
        return self._beyond

    def changed(self, walker: Walker) -> Iterator[object]:
        """The name and contents of each object that outlives the run, and has been changed."""
        name_of = self.names.by_id.get
        changed = [
            (repr(name_of(id(it.object)) or id(it.object)), it)
            for it in self._leftovers.tripwire.changes()
        ]
        for name, saved in sorted(changed, key=lambda it: it[0]):
            if isinstance(facet := saved.facet, Namespace):
                yield name, *facet.rebound(saved.now(), saved.contents).items()
            else:
                yield name, *walker.read(saved.object)

    def _of_the_process(self, walker: Walker) -> Iterator[object]:
        yield os.getcwd()
        yield from self.changed(walker)
        for it in self.names.unwatched:
            yield (*walker.read(it),)
        if "getLogger" in self._mentioned:  # Which gives any logger, though no variable holds it.
            yield from configured_loggers()

    def _read_the_code(self) -> None:
        reach = self._leftovers.reach
        self.names.catch_up()
        for code in with_nested(it.__code__ for it in reach.functions[self._functions :]):
            self._mentioned.update(code.co_names)
        self._functions, self._objects = len(reach.functions), len(reach.objects)
        held = list(reach.objects.values())
        self._size_of_a_look = self._leftovers.tripwire.cost // _COST_OF_A_REFERENCE
        for detail, words in _LOOKING_AT.items():
            if not reach.names.isdisjoint(words.split()):
                self.details.add(detail)
        # A library's finalizer counts only once the walker meets an object that has it.
        own = {function.__name__ for function in reach.functions} | self._mentioned
        if not own.isdisjoint(("__del__", "weakref")):
            self.details.add(DEAD_LOCALS)
        modules = {it.__name__ for it in held if type(it) is ModuleType}
        modules |= {
            str(getattr(it, "__module__", "")) for it in held if type(it) in (type, type(len))
        }
        for name in sorted(reach.names & _BEYOND_THE_WALKER):
            for module in modules & _THEIR_MODULES:
                if name in vars(sys.modules[module]):
                    self._beyond = f"the program calls {module}.{name}"
        if setters := setters_among(held, self._mentioned):
            self._beyond = f"the program calls {min(setters)}"


def _tasks(run: Run, order: Order) -> list[Any]:
    return [strand.task for strand in sorted(run.strands.tasks.values(), key=order)]


def _holdings(run: Run, order: Order, ranks: Permutation = ()) -> list[object]:
    """Tasks count by their order, not their paths, which grow as a loop starts more of them.

    A new field of the run that steers later steps must be listed here.
    """
    tasks, watches = _tasks(run, order), run.watches
    if ranks and watches:  # Each task may have one that is named after it.
        renamed = symmetry_of(run.groups).renaming(ranks)
        watches = sorted(watches, key=lambda it: renamed[it.name])
    return [
        *(len(tasks), *tasks, *run.loop.holdings(tasks), *run.timers.holdings()),
        *(watches, run.marker.owner, run.marker.depth, run.afterwards, len(run.groups)),
        run.is_endless,
        *(network.holdings(run, tasks) if run.uses_network else ()),
    ]
