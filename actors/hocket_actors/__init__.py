"""A tree of agents as Trio actors, after the multi-agent runtime of OpenAI Codex.

async def shout(turn):
    return turn.text.upper()

async with open_runtime("agents", shout) as root:
    child = await root.spawn("child", "hello")
    print(await root.wait(child))
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hocket_actors.api import *  # noqa: F403
else:
    # Imported on first use: `hocket --help` loads this package, and cannot afford Trio.
    def __getattr__(name):
        if name.isidentifier() and find_spec(f"{__name__}.{name}") is None:
            from hocket_actors import api

            if name in ("__all__", *api.__all__):
                return getattr(api, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__getattr__("__all__")})
