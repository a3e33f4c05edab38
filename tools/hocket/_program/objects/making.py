"""Makes the object that a session's calls are on."""

import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from typing import Any, NoReturn

from hocket._cpython.private import GENERATOR_MANAGERS
from hocket._data.errors import Refused
from hocket._engine import active
from hocket._program.objects.session import PATIENCE, Call, apart, awaited, bound, name_of


def is_a_machine(factory: object) -> bool:
    """Hypothesis may not be installed."""
    return all(hasattr(factory, it) for it in ("check_invariants", "teardown", "bundle"))


def refuse(why: str) -> NoReturn:
    if active.run is None:
        raise Refused(why)
    active.run.refuse(why)


@asynccontextmanager
async def fresh(
    factory: Callable[[], object], set_up: Sequence[Call] = (), subject: str | None = None
) -> AsyncIterator[object]:
    """Only what `contextlib` made of a generator is entered, as a lock too is a context manager."""
    async with AsyncExitStack() as stack:
        made: Any = _machine(factory, set_up) if is_a_machine(factory) else factory()
        if not isinstance(made, GENERATOR_MANAGERS):
            made = await awaited(made)
        elif isinstance(made, AbstractAsyncContextManager):
            made = await stack.enter_async_context(made)
        else:
            made = stack.enter_context(made)
        for operation, *arguments in () if is_a_machine(factory) else set_up:
            args, kwargs = apart(arguments)
            await awaited(bound(made, operation)(*args, **kwargs))
        yield made if subject is None else getattr(made, subject)


@contextmanager
def _machine(factory: Callable[[], Any], set_up: Sequence[Call]) -> Iterator[object]:
    made: list[Any] = []

    def make() -> None:
        made.append(machine := factory())
        for operation, *arguments in set_up:
            args, kwargs = apart(arguments)
            bound(machine, operation)(*args, **kwargs)

    def tear_down() -> None:
        for machine in made:
            machine.teardown()

    try:
        if not (trouble := _trouble_with(make)):
            yield made[0]
    except BaseException:  # The run may be over, and then no thread can start.
        with suppress(Exception):
            tear_down()
        raise
    _trouble_with(tear_down)  # Its assertions are about a model that no rule has updated.
    if trouble:
        refuse(f"setting up a fresh {name_of(factory)} {trouble}")


def _trouble_with(work: Callable[[], None]) -> str:
    """In a thread it may run an event loop of its own, or wait for a call that never ends."""
    trouble = ["never ends"]

    def attempt() -> None:
        try:
            work()
            trouble.append("")
        except BaseException as error:  # Neither `assume` nor `pytest.fail` is a failure here.
            trouble.append(f"raises {error!r}")

    thread = threading.Thread(target=attempt, name="machine", daemon=True)
    thread.start()
    thread.join(PATIENCE)
    return trouble[-1]
