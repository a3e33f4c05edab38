"""Makes the object that a session's calls are on."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any

from hocket._cpython.private import GENERATOR_MANAGERS
from hocket._program.objects.session import Call, apart, awaited, bound


@asynccontextmanager
async def fresh(
    factory: Callable[[], object], set_up: Sequence[Call] = (), subject: str | None = None
) -> AsyncIterator[object]:
    """Only what `contextlib` made of a generator is entered, as a lock too is a context manager."""
    async with AsyncExitStack() as stack:
        made: Any = factory()
        if not isinstance(made, GENERATOR_MANAGERS):
            made = await awaited(made)
        elif isinstance(made, AbstractAsyncContextManager):
            made = await stack.enter_async_context(made)
        else:
            made = stack.enter_context(made)
        for operation, *arguments in set_up:
            args, kwargs = apart(arguments)
            await awaited(bound(made, operation)(*args, **kwargs))
        yield made if subject is None else getattr(made, subject)
