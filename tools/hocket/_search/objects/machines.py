"""Learns an object's operations from a Hypothesis state machine that tests it.

Its rules cannot themselves race: each also updates a model, which no lock guards, so a correct
object would fail. So the machine is run one rule at a time, as usual, and what races is the calls
that its rules made on the object.
"""

import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial, wraps
from inspect import getmembers, isawaitable, isroutine
from typing import Any, NamedTuple

import hypothesis
from hypothesis import stateful
from hypothesis.configuration import set_hypothesis_home_dir

from hocket._boundary import Service
from hocket._data.errors import Refused
from hocket._engine import globals_of, whose
from hocket._execute.confining import confined
from hocket._execute.determinism import run_in_fixed_order
from hocket._execute.harness import Harness
from hocket._execute.settings import Allowed, Settings
from hocket._execute.targets import resolve
from hocket._program.objects.session import Call, Earlier, Keywords
from hocket._search.objects.generating import Pools, simplest_first

_EXAMPLES, _STEPS, _MOST_ARGUMENTS, _MOST_LOOKS = 15, 15, 20, 6
_MODELS = ("builtins", "collections")  # The modules of types that only stand for the object.
_OPERATORS = ("__call__", "__contains__", "__delitem__", "__getitem__", "__len__", "__setitem__")
_PASSED_ON = ("__bool__", "__enter__", "__exit__", "__eq__", "__hash__", "__iter__", "__repr__")


class Learnt(NamedTuple):
    subject: str
    pools: Pools
    looks: list[Call]  # Attributes, and an invariant's calls, which were never meant to race.
    set_ups: list[list[Call]]


def learn(machine: type, subject: str | None, seed: int, allow: Allowed) -> Learnt:
    told: list[_Record] = []
    program = partial(_run_in_a_thread, machine, seed, Service(told.append))
    settings = Settings(out=None, allow=allow, max_steps=10**6, step_seconds=60)
    if failure := confined(resolve(program), settings, _failure_of_a_run):
        raise Refused(f"{machine.__name__} fails with no race: {failure}")
    (record,) = told
    held = [name for name in record.calls if subject in (None, name)]
    held = [name for name in held if subject or name not in record.models]
    if not held:
        wanted = f"self.{subject}" if subject else "an object that it holds"
        raise Refused(f"No rule of {machine.__name__} calls a method of {wanted}.")
    if len(held) > 1:
        raise Refused(
            f"The rules of {machine.__name__} call methods of {' and '.join(held)}. Name the one "
            f"to test, as in subject={held[0]!r}."
        )
    pools = defaultdict(list)
    for operation, *arguments in simplest_first(record.calls[held[0]]):
        pools[operation].append(tuple(arguments))
    return Learnt(
        held[0],
        {operation: pool[:_MOST_ARGUMENTS] for operation, pool in pools.items()},
        simplest_first(record.looks[held[0]])[:_MOST_LOOKS],
        simplest_first(record.set_ups),
    )


def _failure_of_a_run(harness: Harness) -> str:
    recording = run_in_fixed_order(harness).recording
    return "" if recording.kind == "returned" else recording.message


class _Record:
    """By the name of the machine's attribute."""

    def __init__(self) -> None:
        self.calls: dict[str, list[Call]] = defaultdict(list)
        self.looks: dict[str, list[Call]] = defaultdict(list)
        self.models: set[str] = set()
        self.set_ups: list[list[Call]] = []


def _run_in_a_thread(machine: type, seed: int, tell: Callable[[_Record], None]) -> None:
    """There its rules may run a loop of their own, as they must for an async object."""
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
    spied = hypothesis.seed(seed)(_spied(machine, record := _Record()))
    work = partial(stateful.run_state_machine_as_test, spied, settings=settings)
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    tell(record)


def _spied(machine: Any, record: _Record) -> Any:
    """In the search's child, so what this changes of the machine does not last."""
    spy = _Spy(record)
    for name, member in getmembers(machine, isroutine):
        if rule := getattr(member, stateful.INITIALIZE_RULE_MARKER, None):
            object.__setattr__(rule, "function", spy.initializing(name, rule.function))

    class Spied(machine):  # type: ignore[misc]
        def __init__(self) -> None:
            spy.begin()
            spy.during("set-up", super().__init__)

        def check_invariants(self, *args: object) -> None:
            spy.during("look", partial(super().check_invariants, *args))

        def teardown(self) -> None:
            spy.during("teardown", super().teardown)

        def __getattribute__(self, name: str) -> object:
            value = super().__getattribute__(name)
            if name not in super().__getattribute__("__dict__") or not spy.cares_for(name, value):
                return value
            return _proxy(value, partial(spy.call, name, value), partial(spy.look, name))

    return Spied


class _Spy:
    def __init__(self, record: _Record) -> None:
        self._record, self._phase = record, "rule"

    def begin(self) -> None:
        self._set_up: list[Call] = []
        self._origins: dict[int, tuple[Earlier | None, object]] = {}  # By id, with the value.

    def during(self, phase: str, work: Callable[[], object]) -> object:
        self._phase = phase
        try:
            return work()
        finally:
            self._phase = "rule"

    def initializing(self, name: str, function: Callable[..., object]) -> Callable[..., object]:
        @wraps(function)
        def initialize(machine: object, /, **kwargs: object) -> object:
            if any(isinstance(it, hypothesis.strategies.DataObject) for it in kwargs.values()):
                raise Refused(f"The rule {name} draws from st.data(), so it cannot be repeated.")
            self._set_up.append((name, Keywords(kwargs)) if kwargs else (name,))
            return self.during("set-up", partial(function, machine, **kwargs))

        return initialize

    def cares_for(self, name: str, value: object) -> bool:
        module = type(value).__module__
        is_a_tools = whose(globals_of(module)).is_tool or hasattr(value, "run_until_complete")
        if module in _MODELS:
            self._record.models.add(name)
        return self._phase in ("rule", "look") and module != "builtins" and not is_a_tools

    def look(self, holder: str, attribute: str) -> None:
        self._record.looks[holder].append((f".{attribute}",))

    def call(self, holder: str, subject: object, name: str, /, *args: Any, **kwargs: Any) -> Any:
        named = Keywords({key: self._as_argument(it) for key, it in kwargs.items()})
        call = (name, *map(self._as_argument, args), *[named] * bool(named))
        if self._phase == "look":
            self._record.looks[holder].append(call)
        else:
            self._record.calls[holder].append(call)
            self._record.set_ups.append(self._set_up)
        result = getattr(subject, name)(*args, **kwargs)
        return self._kept_later(name, result) if isawaitable(result) else self._kept(name, result)

    def _kept(self, name: str, result: object) -> object:
        if self._phase == "rule" and not isinstance(result, int | float | None):
            self._origins.setdefault(id(result), (Earlier(name), result))
        return result

    async def _kept_later(self, name: str, result: Any) -> object:
        return self._kept(name, await result)

    def _as_argument(self, value: object) -> object:
        """One that the object gave out, such as a connection, must come from each fresh object."""
        return self._origins.setdefault(id(value), (None, value))[0] or value


def _proxy(subject: object, call: Callable[..., object], look: Callable[[str], None]) -> object:
    def get(_: object, name: str) -> object:
        value = getattr(subject, name)
        if name.startswith("_"):  # No promise is made for it.
            return value
        if callable(value) and name not in getattr(subject, "__dict__", ()):
            return partial(call, name)
        look(name)
        return value

    methods: dict[str, object] = {"__getattribute__": get}
    methods["__setattr__"] = lambda _, name, value: setattr(subject, name, value)
    for name in (*_OPERATORS, *_PASSED_ON):
        if (method := getattr(subject, name, None)) is not None:
            methods[name] = staticmethod(partial(call, name) if name in _OPERATORS else method)
    return type(type(subject).__name__, (), methods)()
