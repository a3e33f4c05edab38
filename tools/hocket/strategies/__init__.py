"""The ways of sampling schedules. To add one, subclass `Strategy` and write `select`."""

from collections.abc import Sequence

from hocket._engine import Strand
from hocket.strategies.base import Strategy
from hocket.strategies.batches import Batches
from hocket.strategies.hold import Hold
from hocket.strategies.pct import PCT, Priorities
from hocket.strategies.pos import POS
from hocket.strategies.profile import Profile
from hocket.strategies.promptly import Promptly
from hocket.strategies.surw import SURW
from hocket.strategies.uniform import Uniform

#: Each name is a portfolio: run i uses member i modulo its length.
STRATEGIES: dict[str, Sequence[type[Strategy]]] = {
    "auto": (Hold, SURW, Priorities, Hold, Uniform, Hold, POS, SURW, Hold, PCT),
    "random": (Uniform,),
    "pct": (PCT,),
    "pos": (POS,),
    "surw": (SURW,),
    "hold": (Hold,),
    "trio": (Batches,),
    "asyncio": (Promptly,),
}

__all__ = ["STRATEGIES", "Profile", "Strand", "Strategy"]
