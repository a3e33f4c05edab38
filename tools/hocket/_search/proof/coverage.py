"""What an exhaustive search has covered, and what it could not."""

from collections.abc import Callable, Hashable, Iterable
from typing import ClassVar

import attrs

from hocket._data.model import Findings, Pair
from hocket._data.schedule import Recording
from hocket._engine import Group, Observer, Opportunity, Run, Scheduler
from hocket._execute.determinism import not_deterministic
from hocket._execute.harness import Harness
from hocket._search.proof import exercise
from hocket._search.tally import MOST_OUTCOMES, Tally

RANDOM_SEED = 0
REFERENCES_IN_A_STEP = 20  # As many take as long to compare.
MOST_WATCHED = 1_000_000  # Lines and accesses, in one run.
_MOST_SPECIMENS = 200


class ProofScheduler(Scheduler):
    findings: ClassVar[tuple[str, ...]] = ("repeat", "difference")
    run: Run
    repeat = False  # Whether this run only repeats what the search has already covered.
    difference = ""  # From an earlier run that took the same steps.

    def differs(self, difference: str) -> None:
        self.difference = self.difference or f"at step {self.strands.steps + 1:,}, {difference}"
        self.strands.abandon()

    def deviate(self, opportunity: Opportunity) -> int:
        if opportunity.proved < opportunity.options:
            text = "only the likeliest few in a run are covered, and more are sampled"
            text = text if opportunity.proved else "it is only sampled"
            self.run.assume(opportunity.budget, text, "sampled")
        return opportunity.proved and self.choose(opportunity.proved)


@attrs.define
class Coverage:
    tally: Tally = attrs.Factory(Tally)
    # Outcomes that sampling produced and the search has not, so far.
    unseen: set[str] = attrs.Factory(set)
    cut_off: int = 0
    stranded: int = 0  # The tasks of those runs, which had to be cancelled.
    bounded: bool = False
    effort: int = 0  # Spent on comparing states, in steps.
    most_schedules: int = 0  # As if every run had as many decisions as the one with most.
    hidden: str = ""  # What some run has had that no digest of a state would show.
    has_threads: bool = False
    uses_network: bool = False
    lines: set[tuple[str, int]] = attrs.Factory(set)  # Those executed, if that is asked for.
    details: set[str] = attrs.Factory(set)  # Of states, that some reduced run has looked at.
    cut_with: set[frozenset[str]] = attrs.Factory(set)  # Those that counted, as one was cut short.
    races: Findings = attrs.Factory(Findings)
    unswitched: set[str] = attrs.Factory(set)  # The sites that were known, and yet passed over.
    specimens: list[Recording] = attrs.Factory(list)  # Of a reduced search, the unusual first.
    has_groups: bool = False  # Of interchangeable tasks.
    # Runs that ended, each of which stands for others: one for each outcome, and then some.
    ended_runs: dict[Hashable, tuple[Recording, tuple[Group, ...]]] = attrs.Factory(dict)
    lengths_seen: set[tuple[str, int]] = attrs.Factory(set)

    @property
    def cost(self) -> int:
        """In steps, and not in seconds, so that one program gives one search."""
        return self.tally.steps + self.effort

    def run(
        self,
        harness: Harness,
        scheduler: ProofScheduler,
        observer: Observer | None = None,
        then: Callable[[Run], object] | None = None,
        steps: int | None = None,
        known: Iterable[Pair] = (),
    ) -> Run:
        """`then` is called before it is torn down. A limit of its own in `steps` is no cut-off."""
        most = harness.settings.max_steps

        def make_run() -> tuple[Run, int | None]:
            scheduler.run = harness.begin(scheduler, RANDOM_SEED, observer)
            if harness.control.model.fixed_steps:
                harness.watch(scheduler.run, MOST_WATCHED, known)
            with scheduler.run as run:
                if harness.settings.unexercised:
                    exercise.watch(run, self.lines)
                harness.drive(run, scheduler, most if steps is None else steps)
                unfinished = run.ending is None or run.ending.kind == "abandoned"
                is_cut_off = unfinished and steps is None and run.steps >= most
                stranded = len(run.strands.tasks) if is_cut_off else None
                if then is not None:
                    then(run)
            run.hidden = harness.leftovers.hidden_in(run)
            return run, stranded

        run, stranded = harness.apart(make_run, scheduler, observer)
        if scheduler.difference:
            raise not_deterministic(scheduler.difference)
        if stranded is not None:
            self.cut_off += 1
            self.stranded += stranded
        self.hidden = self.hidden or run.hidden
        self.lines |= run.lines
        self.uses_network |= run.uses_network
        self.has_groups |= bool(run.groups)
        if run.started_threads:
            self.has_threads, self.races = True, self.races.union(run.findings)
            self.unswitched |= run.findings.sites.intersection(harness.control.model.races)
        if observer is not None and len(self.specimens) < _MOST_SPECIMENS:
            self._keep(run)
        self.tally.count(run, scheduler.repeat)
        if self.unseen and run.ending is not None and run.ending.kind == "returned":
            self.unseen.discard(run.ending.message)
        return run

    def keep_its_ending(self, run: Run) -> None:
        if run.ending is not None and run.ending.kind not in ("abandoned", "livelock"):
            key: Hashable = outcome_of(run)
            if key in self.ended_runs and len(self.ended_runs) < _MOST_SPECIMENS:
                key = hash((*run.strands.schedule,))
            if len(self.ended_runs) < MOST_OUTCOMES:
                self.ended_runs.setdefault(key, (run.recording, run.groups))

    def _keep(self, run: Run) -> None:
        """All of the first runs, and then those in which some task takes a new number of steps."""
        lengths = {(strand.path, strand.steps) for strand in run.strands.named.values()}
        if len(self.specimens) < _MOST_SPECIMENS // 2 or not lengths <= self.lengths_seen:
            self.specimens.insert(
                len(self.specimens) if lengths <= self.lengths_seen else 0, run.recording
            )
        self.lengths_seen |= lengths

    def add(self, later: "Coverage") -> None:
        self.tally.add(later.tally)
        self.unseen &= later.unseen
        self.cut_off += later.cut_off
        self.stranded += later.stranded
        self.bounded |= later.bounded
        self.effort += later.effort
        self.unswitched |= later.unswitched
        self.lines |= later.lines
        self.details |= later.details
        self.cut_with |= later.cut_with
        self.uses_network |= later.uses_network
        self.has_groups |= later.has_groups
        has_room = len(self.ended_runs) < _MOST_SPECIMENS
        self.ended_runs |= {
            k: it for k, it in later.ended_runs.items() if has_room or type(k) is not int
        }
        self.has_threads |= later.has_threads
        self.races = self.races.union(later.races)
        if not later.lengths_seen <= self.lengths_seen:
            self.specimens = [*later.specimens[:1], *self.specimens][:_MOST_SPECIMENS]
            self.lengths_seen |= later.lengths_seen
        self.hidden = self.hidden or later.hidden


def outcome_of(run: Run) -> Hashable:
    assert run.ending is not None
    reached = frozenset(name for name, is_so in run.sometimes.items() if is_so)
    return run.ending.signature, "" if run.ending.failed else run.ending.message, reached
