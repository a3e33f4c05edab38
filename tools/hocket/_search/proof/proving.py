"""`hocket.prove`: cover every schedule, and say exactly what was covered."""

import os
from collections.abc import Callable, Iterable, Mapping
from math import inf
from pathlib import Path

import attrs

from hocket._boundary import ask
from hocket._data.clock import real_seconds
from hocket._data.errors import Refused
from hocket._data.model import Assumption, Findings, Standing
from hocket._data.text import count, duration, printable, shorten
from hocket._execute.harness import Harness
from hocket._execute.sampler import Sampler
from hocket._execute.settings import (
    DEFAULT_CUT_OFF,
    DEFAULT_MAX_STATES,
    DEFAULT_OUT,
    DEFAULT_SLACK,
    DEFAULT_STEP_SECONDS,
    Allowed,
)
from hocket._execute.targets import FlawLike, Target, TargetLike
from hocket._program.scenario import Parameter
from hocket._search.proof import checkpoints, drawing, exercise, symmetry
from hocket._search.proof.checkpoints import Checkpoint
from hocket._search.proof.course import Course
from hocket._search.proof.coverage import MOST_WATCHED, RANDOM_SEED, Coverage
from hocket._search.proof.driving import Driver, Limits
from hocket._search.proof.isolation import Audit, Sharing
from hocket._search.result import Result, Verdict
from hocket._search.search import OnProgress, Search, run_search
from hocket._search.tally import MOST_OUTCOMES, Tally
from hocket._search.workers import JobLost
from hocket._world import file_races
from hocket._world.blocks import UNSWITCHED, function_in

_DECLARE = "Declare what they share with hocket.reads and hocket.writes, or leave out --isolated."
_SECONDS_BEFORE_WORKERS = 1.0  # Starting them takes about as long.
_RUNS_BEFORE_SAMPLING = 200
_SAMPLED_RUNS, _FEWEST_SAMPLED_RUNS, _SAMPLED_STEPS = 1_000, 100, 30_000
# Once a run is cut off no proof can follow, so a search with no budget goes on only this long.
_STEPS_AFTER_A_CUT_OFF = 1_000_000
_STEPS_AFTER_A_LONG_RACE = 5_000  # Likewise, once a loop has raced too often to try each switch.
_LEAST_TO_JUDGE_BY = 0.01
_STEPS_TO_CANCEL_A_TASK = 10  # What it costs, roughly.


def prove(
    target: TargetLike | Target,
    *,
    isolated: bool = False,
    runs: int | None = None,
    seconds: float | None = None,
    bound: int | None = None,
    seed: int | None = None,
    flaw: FlawLike = None,
    parameters: Mapping[str, Parameter] | None = None,
    loop: str | None = None,
    faults: str | Iterable[str] = (),
    slack: float = DEFAULT_SLACK,
    max_steps: int = DEFAULT_CUT_OFF,
    max_states: int = DEFAULT_MAX_STATES,
    resume: bool = False,
    graph: str | os.PathLike[str] | None = None,
    unexercised: bool = False,
    step_seconds: float = DEFAULT_STEP_SECONDS,
    allow: Allowed = (),
    keep_going: bool = False,
    shrink: bool = True,
    plain: bool = True,
    workers: int | str = 1,
    cluster: str | None = None,
    out: str | os.PathLike[str] | None = DEFAULT_OUT,
    on_progress: OnProgress | None = None,
) -> Result:
    """Runs every schedule of an async function or a scenario.

    `isolated` promises that tasks affect each other only through Trio's primitives and what they
    declare with `reads` and `writes`; one run of each behaviour is then enough. A search that
    meets `runs`, `seconds`, `bound` or `max_steps` is "incomplete". So is one that a few runs
    under plain `trio.run` or `asyncio.run` contradict, unless `plain` is false.
    `graph` is a .dot or .json file for the states. `unexercised` lists the lines that never ran.
    """
    return run_search(Proof, **locals())


class Proof(Search):
    def __init__(self, harness: Harness, on_progress: OnProgress | None) -> None:
        super().__init__(harness, on_progress)
        settings = self.settings
        self._isolated = settings.isolated or harness.target.isolated
        # Reduction under a bound would lose schedules that lie inside the bound.
        self._is_reducible = settings.bound is None and "timers" not in settings.faults
        self._may_reduce = self._isolated and self._is_reducible and bool(harness.loop.rules)
        self.course = Course.new(Coverage(self.tally), self._may_reduce, settings.bound)
        if settings.graph is not None:
            if settings.bound is not None:
                raise Refused("A search with a bound merges no states, so it has no graph.")
            self.course.merge_from_the_start()
        self._runs_before = 0  # Those of the proof that this one continues.
        self._sampled = 0
        self._audit = Audit(harness)
        self._sampling_cut_short = self._has_checked_symmetry = False
        self._step_budget = inf
        self._driver = Driver(harness, self.progress)

    @property
    def coverage(self) -> Coverage:
        return self.course.coverage

    @property
    def states(self) -> int:  # type: ignore[override]
        return self.course.states

    @property
    def audited_runs(self) -> int:  # type: ignore[override]
        return self._audit.runs

    @property
    def _most_runs(self) -> float:
        return self._runs_before + (self.settings.runs or inf)

    def search(self) -> Verdict:
        path, control = checkpoints.path_of(self.harness), self.harness.control
        if self.settings.resume:
            self.course, assumes = checkpoints.load(self.harness, path)
            control.assumes |= assumes
            self._check_for_shared_files(resume=True)
            if self.course.races is not None:
                self._switch_at(self.course.races)
            self.tally.add(self.coverage.tally)
            self.coverage.tally, self._runs_before = self.tally, self.tally.runs
        if self._isolated and not self.harness.loop.rules:
            self.notes.append(f"No reduction was used, as {self.harness.loop.name} has none.")
        elif self._isolated and not self._may_reduce:
            self.notes.append("No reduction was used, because of --bound or --faults timers.")
        try:
            with self._driver:
                verdict = self._verdict_of_the_search()
        except JobLost as reason:
            self.notes += [f"Part of the search was lost: {reason}.", self.covered()]
            return "incomplete"
        except KeyboardInterrupt:
            control.stopped = None
            self._keep(path)
            raise
        finally:
            self._list_assumptions()
        self._write_the_graph()
        if verdict == "incomplete" and (
            self.course.finished_by is None or self._sampling_cut_short
        ):
            self._keep(path)
        elif path is not None and path.exists():
            ask(Path.unlink, path, True)
        return verdict

    def _write_the_graph(self) -> None:
        if (path := self.settings.graph) is None:
            return
        if (merging := self.course.merging) is None:
            self.last_notes.append(f"There is no graph, as {self.course.no_merging}.")
        else:
            drawing.write(merging.graph, path, self.harness.target.name, self.course.merged)
            self.last_notes.append(f"The graph is in {printable(os.path.relpath(path))}.")

    def result(self) -> Result:
        result = super().result()
        if not (self.settings.unexercised and result.verdict in ("proved", "incomplete")):
            return result
        return attrs.evolve(
            result, unexercised=exercise.unexercised(self.harness, self.coverage.lines)
        )

    def _verdict_of_the_search(self) -> Verdict:
        self._cover()
        while self.course.is_outdated and not self.tally.has_failed(self.settings):
            self._begin_among_threads()
            self._cover()
        settings, course = self.settings, self.course
        self._note_unswitched_races()
        self._check_for_shared_files(resume=False)
        if course.merged and self.coverage.has_groups:
            self._check_the_symmetry()
            symmetry.add_the_images(self.harness, self.coverage, _FEWEST_SAMPLED_RUNS)
        if course.merged and not (self._may_reduce or self.tally.failures):
            self._check_the_merging()
        finished = course.finished_by is not None
        if finished and self._assumed("sampled") and not self.tally.failures:
            self._sample(Sampler(self.harness))
            self._check_for_shared_files(resume=False)
        if self.tally.failures and not (finished and settings.keep_going):
            return "failed"
        if gaps := self._gaps(finished):
            self.notes += [*gaps, self.covered(), *self._obstacle()]
            return "incomplete"
        if course.reduced:
            self._check_for_sharing()
            self._check_that_all_outcomes_were_seen()
        self.has_one_schedule = self.tally.runs - self.tally.repeats == 1 and not course.is_by_races
        self.notes += [self._claim(), *self._obstacle()]
        return "proved"

    def _cover(self) -> None:
        course = self.course
        if course.reduced or course.is_by_races:
            # Sampling also shows which details count, and merging starts again for a late one.
            until = self.tally.runs + _RUNS_BEFORE_SAMPLING
            self._continue(lambda: self.tally.runs >= until or course.merging is not None)
            is_complete = course.finished_by is not None
            if course.is_by_races:
                if not (is_complete or self._must_stop()):  # It finds shallow bugs sooner.
                    self._sample(Sampler(self.harness), _FEWEST_SAMPLED_RUNS)
            elif not course.is_outdated and (
                (is_complete and not self.tally.failures) or not self._must_stop()
            ):
                self._check_isolation(claimed_complete=is_complete)
        self._continue(lambda: bool(course.merging) or self.tally.runs >= _RUNS_BEFORE_SAMPLING)
        if course.merging and self.coverage.has_groups:  # So as not to spend time on a false claim.
            self._check_the_symmetry()
        self._continue()

    def _check_the_symmetry(self) -> None:
        if not (self._has_checked_symmetry or self.tally.has_failed(self.settings)):
            began, self._has_checked_symmetry = real_seconds(), True
            symmetry.check_the_claim(self.harness, self.tally, self._is_out_of_time)
            self.seconds_apart += real_seconds() - began

    def _is_out_of_time(self) -> bool:
        self._sampling_cut_short |= (is_late := real_seconds() >= self.deadline)
        return is_late

    def _begin_among_threads(self) -> None:
        """The runs so far took other steps, or were reduced too far, so they only count as made."""
        races = self.coverage.races
        self._switch_at(races)
        self.tally.start_over()
        coverage = Coverage(self.tally, has_threads=True, races=races)
        self.course = Course.among_threads(
            coverage, self._may_reduce, self.settings.bound, self._is_reducible
        )
        self._audit = Audit(self.harness)
        self._driver.dismiss_workers()

    def _switch_at(self, races: Findings) -> None:
        self.harness.switch_at(races.sites, fixed_steps=not races.are_partial)

    def _note_unswitched_races(self) -> None:
        labels = [label for pair in self.coverage.races.pairs for label, _ in pair]
        if modules := sorted({it[1:].partition(" ")[0] for it in labels if it[0:1] == UNSWITCHED}):
            text = (
                f"standard library: threads race in {', '.join(modules)}, and each call is one step"
            )
            self.harness.control.assumes["standard library"] = Assumption(text, "assumed")
        if self.coverage.races.are_partial:
            text = (
                f"a run has over {MOST_WATCHED:,} lines and accesses, too many to watch for races"
            )
        elif sites := self.coverage.unswitched:
            text = f"they race in {function_in(min(sites))} at more points than were tried"
        else:
            return
        self.harness.control.assumes["races"] = Assumption(f"threads: {text}", "gap")
        if not self.tally.failures:
            self._sample(Sampler(self.harness), _FEWEST_SAMPLED_RUNS)

    @property
    def _must_switch_at_files(self) -> bool:
        control = self.harness.control
        return file_races.SHARED in control.assumes and not control.model.files

    def _check_for_shared_files(self, resume: bool) -> None:
        if self._must_switch_at_files and not self.tally.has_failed(self.settings):
            model = attrs.evolve(self.harness.control.model, files=True)
            self.start_again(model=model, resume=resume)

    def _continue(self, pause: Callable[[], bool] | None = None) -> None:
        """Workers take part only if it is not to pause."""
        settings, alone_until = self.settings, inf
        if settings.parallel and pause is None:
            alone_until = self.started + (0 if settings.cluster else _SECONDS_BEFORE_WORKERS)
        limits = Limits(self._most_runs, self.deadline, alone_until)
        self._driver.drive(
            self.course, limits, lambda: self._must_stop() or bool(pause and pause())
        )

    def _keep(self, path: Path | None) -> None:
        if path is None or not self._driver.is_whole or self.coverage.cut_off:
            return
        try:
            runs = checkpoints.save(
                self.harness, path, Checkpoint(self.course, self.harness.control.assumes)
            )
        except OSError as error:
            self.last_notes.append(f"It could not be kept in {path.parent}: {error.strerror}.")
        else:
            where = "here" if runs == self.tally.runs else f"an earlier {count(runs, 'run')}"
            self.last_notes.append(f"To go on from {where}, add --resume.")

    def _must_stop(self) -> bool:
        settings, tally, coverage = self.settings, self.tally, self.coverage
        effort = coverage.cost + _STEPS_TO_CANCEL_A_TASK * coverage.stranded
        if not (coverage.cut_off or coverage.unswitched):
            self._step_budget = inf
        elif not (settings.runs or settings.seconds):
            steps = _STEPS_AFTER_A_CUT_OFF if coverage.cut_off else _STEPS_AFTER_A_LONG_RACE
            self._step_budget = min(self._step_budget, coverage.cost + steps)
        return (
            tally.has_failed(settings)
            or self._must_switch_at_files
            or self.course.is_outdated
            or tally.runs >= self._most_runs
            or self.states >= settings.max_states
            or effort >= self._step_budget
            or real_seconds() >= self.deadline
        )

    def _list_assumptions(self) -> None:
        assumes = self.harness.control.assumes
        if self.course.reduced:
            text = "isolation: tasks share only Trio's primitives and the keys that they declare"
            assumes["isolation"] = Assumption(text, "assumed")
        if self.course.merged or self.coverage.cut_with:
            text = (
                f"merging: no setting that Python or {self.harness.loop.name} keeps for the whole "
                "process steers the program, nor whether two equal strings, numbers or tuples are "
                "one object"
            )
            assumes["merging"] = Assumption(text, "assumed")
        if self.course.merged and self._has_checked_symmetry:
            text = "symmetry: the interchangeable tasks differ only in their names and values"
            assumes["symmetry"] = Assumption(text, "assumed")

    def _check_the_merging(self) -> None:
        """An outcome that only sampling has seen shows state that no digest does."""
        course = self.course
        assert course.merging is not None
        if course.merging.has_cycles:  # A sampled run that polls may have time moved on for it.
            return
        sampled = self._sample(Sampler(self.harness, random_seed=RANDOM_SEED), _FEWEST_SAMPLED_RUNS)
        if self._unseen_in(sampled):
            course.give_up_merging("a sampled run showed state that Hocket cannot see")
            self._continue()

    def _unseen_in(self, sampled: Tally) -> set[str]:
        if len(self.tally.outcomes) >= MOST_OUTCOMES:
            return set()
        return sampled.outcomes.keys() - self.tally.outcomes.keys()

    def _check_isolation(self, claimed_complete: bool) -> None:
        """Unreduced schedules find shallow bugs early, and expose a false claim of isolation."""
        known = len(self.tally.failures)
        sampled = self._sample(Sampler(self.harness, random_seed=RANDOM_SEED))
        if claimed_complete and len(self.tally.failures) > known:
            sharing = self._audit.find_sharing(self.coverage.specimens)
            self.notes.append(f"{_not_isolated(sharing)} Only sampling found this failure.")
        elif not (claimed_complete or self.tally.failures):
            self._check_for_sharing()  # Now too, so that no time is spent on a false promise.
        self._sampled = sampled.runs
        self.coverage.unseen = self._unseen_in(sampled)

    def _check_for_sharing(self) -> None:
        began, specimens = real_seconds(), self.coverage.specimens
        if not self.tally.failures and (sharing := self._audit.find_sharing(specimens)):
            raise Refused(f"{_not_isolated(sharing)} {_DECLARE}")
        self.seconds_apart += real_seconds() - began

    def _sample(self, sampler: Sampler, most: float = inf) -> Tally:
        began, sampled = real_seconds(), Tally()
        if self.coverage.cut_off:
            return sampled
        while sampled.runs < min(most, _SAMPLED_RUNS) and (
            sampled.runs < _FEWEST_SAMPLED_RUNS or sampled.steps < _SAMPLED_STEPS
        ):
            if real_seconds() >= self.deadline:
                self._sampling_cut_short = sampled.runs < _FEWEST_SAMPLED_RUNS
                break
            run = sampler.run(sampled.runs)
            sampled.count(run)
            ending = run.ending
            assert ending is not None
            if ending.kind in ("livelock", "abandoned") and not run.was_stopped:
                self.coverage.cut_off += not self.course.merged
                break
            if ending.failed and ending.signature not in self.tally.failures:
                self.tally.count(run)
                if not self.settings.keep_going:
                    break
            self.progress()
        self.seconds_apart += real_seconds() - began
        self.sampled_outcomes.update(sampled.outcomes)
        return sampled

    def _check_that_all_outcomes_were_seen(self) -> None:
        if self.coverage.unseen and not self.tally.failures:
            outcome = printable(shorten(min(self.coverage.unseen), 200))
            raise Refused(
                f"{_not_isolated(None)} A sampled schedule returned {outcome}, which the reduced "
                f"search never saw. {_DECLARE}"
            )

    def _gaps(self, finished: bool) -> list[str]:
        coverage, gaps = self.coverage, []
        if coverage.cut_off:
            gaps.append(
                f"{count(coverage.cut_off, 'run')} cut off at {self.settings.max_steps:,} steps: "
                "raise --max-steps, unless a loop keeps changing the state, if only in a counter."
            )
        elif not finished and self.states >= self.settings.max_states:
            gaps.append(f"Stopped at {count(self.states, 'state')}: raise --max-states.")
        elif not finished:
            gaps.append("Stopped at the budget.")
        elif self._sampling_cut_short:
            gaps.append("Time ran out while sampling to check what the proof assumes.")
        elif self.course.merged and self.course.merging and self.course.merging.gap:
            gaps.append(self.course.merging.gap)
        elif coverage.bounded:
            gaps.append("Stopped at the bound.")
        return gaps + [f"This is no proof, because of {text}." for text in self._assumed("gap")]

    def _assumed(self, standing: Standing) -> list[str]:
        assumptions = self.harness.control.assumes.values()
        return [assumed.text for assumed in assumptions if assumed.standing == standing]

    def covered(self) -> str:
        text = f"{count(self.tally.runs, 'run')} made"
        if self.coverage.cut_off:
            return f"{text}."
        if (merging := self.course.merging) is not None:
            text += f", meeting {count(self.states, 'state')}"
            if not merging.graph.left:
                return f"{text}."
            text += f", with {count(merging.graph.left, 'move')} still to try."
            return f"{text} {self._outlook_of(merging.fraction())}"
        if 0 <= self.course.covered_bound < inf:
            most = count(int(self.course.covered_bound), "departure")
            return f"{text}, covering every schedule with at most {most} from the plain one."
        if self.fraction() < 1:
            return f"{text}. {self._outlook_of(self.fraction())}"
        return f"{text}."

    def _outlook_of(self, done: float) -> str:
        if done < _LEAST_TO_JUDGE_BY:
            return "It is too soon to tell how much is left."
        times = (1 - done) / done
        runs, seconds = (
            float(f"{it * times:.1g}") for it in (self.tally.runs, real_seconds() - self.started)
        )
        pace = f", or {duration(seconds)} at this pace" * (not self._runs_before)
        return f"That is roughly {done:.0%} of the search, with {runs:,.0f} runs to go{pace}."

    def _obstacle(self) -> list[str]:
        course = self.course
        if course.merging is not None and course.merging.obstacle:
            return [f"Some states were not merged, as {course.merging.obstacle}."]
        is_large = self.tally.runs > _RUNS_BEFORE_SAMPLING or self.coverage.cut_off
        return [f"No states were merged, as {course.no_merging}."] * bool(
            course.no_merging and is_large
        )

    def _claim(self) -> str:
        faults = f", with --faults {','.join(self.settings.faults)}" if self.settings.faults else ""
        if self.course.merged and not self.course.reduced:
            return f"Every schedule was covered{faults}, through {count(self.states, 'state')}."
        if not self.course.reduced:
            runs = self.tally.runs - self.tally.repeats - self.course.merging_runs
            what = "behaviour" if self.course.is_by_races else "schedule"
            return f"Every {what} was covered{faults}: {runs:,} in all."
        through = f", through {count(self.states, 'state')}" if self.states else ""
        return (
            f"Every behaviour was covered{faults}{through}, assuming that the program is isolated: "
            "its tasks affect each other only through Trio's primitives and declared keys. "
            f"{count(self._sampled, 'unreduced run')} agreed."
        )

    def fraction(self) -> float:
        return self._driver.fraction()


def _not_isolated(sharing: Sharing | None) -> str:
    what = f"{sharing}, and no key or primitive orders the two" if sharing else None
    return (
        f"The program is not isolated: {what or 'its tasks share state that they do not declare'}."
    )
