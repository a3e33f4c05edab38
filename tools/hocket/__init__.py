"""Finds, shrinks, replays and explains races in Trio programs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hocket.errors import Violation
    from hocket.inside import (
        always,
        cancellable,
        choose,
        eventually,
        explored,
        note,
        reads,
        show,
        sometimes,
        writes,
    )
    from hocket.linearizability import History
    from hocket.proof.proving import prove
    from hocket.result import Failure, Result
    from hocket.sampling.exploring import explore
    from hocket.scenario import Flaw, Scenario
    from hocket.traces.replaying import replay

__all__ = [
    "Failure",
    "Flaw",
    "History",
    "Result",
    "Scenario",
    "Violation",
    "always",
    "cancellable",
    "choose",
    "eventually",
    "explore",
    "explored",
    "note",
    "prove",
    "reads",
    "replay",
    "show",
    "sometimes",
    "writes",
]

# Every pytest session imports this package for its plugin, so each name loads on first use.
_MODULES = {
    "errors": "Violation",
    "sampling.exploring": "explore",
    "inside": "always cancellable choose eventually explored note reads show sometimes writes",
    "linearizability": "History",
    "proof.proving": "prove",
    "traces.replaying": "replay",
    "result": "Failure Result",
    "scenario": "Flaw Scenario",
}

if not TYPE_CHECKING:  # Type checkers would otherwise accept any name.

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"hocket.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'hocket' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
