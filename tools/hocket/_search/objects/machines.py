"""Learns an object's operations from a Hypothesis state machine that tests it.

Its rules cannot themselves race: each also updates a model, which no lock guards, so a correct
object would fail. So the machine is run one rule at a time, as usual, and what races is the calls
that its rules made on the object.
"""

import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import hypothesis
from hypothesis import stateful
from hypothesis.configuration import set_hypothesis_home_dir

from hocket._boundary import Service
from hocket._data.errors import Refused
from hocket._execute.confining import confined
from hocket._execute.determinism import run_in_fixed_order
from hocket._execute.harness import Harness
from hocket._execute.settings import Allowed, Settings
from hocket._execute.targets import resolve
from hocket._program.objects.session import Call, Earlier, Keywords, Operation
from hocket._search.objects.generating import Repertoire, Witness, simplest_first
from hocket._search.objects.spying import Handle, Held, Seen, Spy

_EXAMPLES, _STEPS, _MOST_ARGUMENTS, _MOST_LOOKS_OF_A_KIND = 15, 15, 20, 4
_INSTEAD = "Give the object's own factory and `operations`, each of which may be a function."


def learn(machine: type, subject: str | None, allow: Allowed, seed: int) -> Repertoire:
    told: list[Repertoire | str] = []
    settings = Settings(out=None, allow=allow, max_steps=10**6, step_seconds=60)

    def failure_of(program: Callable[[], None]) -> str:
        return confined(resolve(program), settings, _failure_of_a_run)

    if spied := failure_of(partial(_watch, machine, subject, seed, Service(told.append))):
        if alone := failure_of(partial(_run, machine, seed)):
            raise Refused(f"{machine.__name__} fails with no race: {alone}")
        advice = _INSTEAD if subject else "Name the one to test with `subject`."
        raise Refused(
            f"{machine.__name__} passes alone, but not with the stand-ins by which Hocket watches "
            f"its attributes ({spied}). {advice}"
        )
    if isinstance(learnt := told[-1], str):
        raise Refused(learnt)
    return learnt


def _failure_of_a_run(harness: Harness) -> str:
    recording = run_in_fixed_order(harness).recording
    return "" if recording.kind == "returned" else recording.message


def _run(machine: Any, seed: int) -> None:
    """In a thread its rules may run a loop of their own, as they must for an async object."""
    set_hypothesis_home_dir(tempfile.gettempdir())
    settings = hypothesis.settings(
        max_examples=_EXAMPLES,
        stateful_step_count=_STEPS,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        report_multiple_bugs=False,
    )
    seeded = hypothesis.seed(seed)(type(machine.__name__, (machine,), {}))
    work = partial(stateful.run_state_machine_as_test, seeded, settings=settings)
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def _watch(
    machine: type, subject: str | None, seed: int, tell: Callable[[Repertoire | str], None]
) -> None:
    spy = Spy(subject)
    _run(spy.on(machine), seed)
    try:
        tell(_repertoire(spy, _subject(spy, machine.__name__, subject)))
    except Refused as refusal:
        tell(str(refusal))


def _subject(spy: Spy, machine: str, given: str | None) -> str:
    if spy.obstacles:
        raise Refused(f"{spy.obstacles[0]}, so it cannot be repeated. {_INSTEAD}")
    names = [name for name, held in spy.held.items() if _is_tested(held, bool(given))]
    names = [it for it in names if spy.held[it].owner != "tool"] or names
    if not names:
        wanted = f"self.{given}" if given else "an object that it holds"
        raise Refused(f"No rule of {machine} calls a method of {wanted}.")
    if len(names) > 1:
        raise Refused(
            f"The rules of {machine} call methods of {' and '.join(names)}. Name the one "
            f"to test, as in subject={names[0]!r}."
        )
    held = spy.held[name := names[0]]
    if not held.is_set_up:
        raise Refused(
            f"{machine} makes self.{name} in a rule, so a fresh machine has no object to race. "
            "Make it in __init__, or in an @initialize rule."
        )
    if held.obstacles:
        acts = ", and ".join(dict.fromkeys(held.obstacles))
        raise Refused(f"Hocket cannot race {machine}, as a rule {acts}. {_INSTEAD}")
    return name


def _is_tested(held: Held, is_named: bool) -> bool:
    """A rule may hold a standard lock, or read a temporary folder's name, by the way."""
    acts = [it.operation for it in held.seen if it.races]
    if held.owner == "python" and not is_named:
        return any(not it.startswith(".") for it in acts)
    return bool(acts or held.obstacles)


def _repertoire(spy: Spy, subject: str) -> Repertoire:
    held = spy.held[subject]
    racing = [it for it in held.seen if it.races]
    # A teardown's queries are checks, and the rest of it is left to the teardown.
    looks = [it for it in held.seen if not it.races and (it.phase != "teardown" or it.is_a_query)]
    looks.sort(key=lambda it: it.phase == "teardown")
    rows: dict[int, list[Call]] = defaultdict(list)
    witnesses: dict[Operation, Witness] = {}
    for it in racing:
        (row := rows[it.example]).append(_forms(it, held)[0])
        known = witnesses.get(it.operation)
        if it.has_returned and (known is None or len(row) < len(known.calls)):
            witnesses[it.operation] = Witness(spy.set_ups[it.example], row.copy())
    return Repertoire(
        _pools(racing, held, _MOST_ARGUMENTS),
        subject,
        [
            (operation, *arguments)
            for operation, pool in _pools(looks, held, _MOST_LOOKS_OF_A_KIND).items()
            for arguments in pool
        ],
        simplest_first(spy.set_ups[it] for it in rows),
        witnesses,
        list(dict.fromkeys(held.omissions)),
    )


def _pools(seen: Iterable[Seen], held: Held, most: int) -> dict[Operation, list[tuple[Any, ...]]]:
    pools: dict[Operation, list[tuple[Any, ...]]] = defaultdict(list)
    for it in seen:
        pools[it.operation] += [tuple(call[1:]) for call in _forms(it, held)]
    return {operation: simplest_first(pool)[:most] for operation, pool in pools.items()}


def _forms(seen: Seen, held: Held) -> list[Call]:
    """A handle must come from each fresh object. A name that they all give out may also be spelt.

    Callers share a handle unless the call was always its last use, as closing a connection is.
    """
    handles = [it for it in (*seen.args, *seen.kwargs.values()) if isinstance(it, Handle)]
    handles = list(dict.fromkeys(handles))

    def earlier(handle: Handle) -> Earlier:
        if seen.races and seen.operation not in held.sharers:
            return Earlier(handle.operation)
        # Few, so that calls meet, but distinct within a call, as for a transfer.
        kin = [it for it in handles if it.operation == handle.operation]
        return Earlier(handle.operation, (kin[0].number + kin.index(handle)) % max(2, len(kin)) + 1)

    def call(stand_for: Callable[[Handle], object]) -> Call:
        def form(it: object) -> object:
            return stand_for(it) if isinstance(it, Handle) else it

        named = Keywords({key: form(it) for key, it in seen.kwargs.items()})
        return (seen.operation, *map(form, seen.args), *[named] * bool(named))

    repeats = bool(handles) and all(
        isinstance(it.value, str | bytes) and len(held.texts[it.value]) > 1 for it in handles
    )
    return [call(earlier), *[call(lambda it: it.value)] * repeats]
