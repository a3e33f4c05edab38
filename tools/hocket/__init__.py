"""Finds, shrinks, replays and explains races in asyncio and Trio programs."""

TYPE_CHECKING = False  # Importing `typing` would slow the command, which starts twice.

if TYPE_CHECKING:
    from hocket._data.errors import Refused, Violation
    from hocket._explain.failure import Failure
    from hocket._program.calls import (
        always,
        assume,
        cancellable,
        choose,
        enabled_faults,
        endless,
        eventually,
        explored,
        leads_to,
        note,
        reads,
        show,
        sometimes,
        writes,
    )
    from hocket._program.faults import Faults
    from hocket._program.interchanging import interchangeable
    from hocket._program.linearizability import History
    from hocket._program.log import Log
    from hocket._program.objects.calling import Calls
    from hocket._program.objects.session import Earlier, Keywords
    from hocket._program.scenario import Flaw, Scenario
    from hocket._program.unordered import UnorderedDict
    from hocket._search.exploring import explore
    from hocket._search.objects.exploring import check_object, explore_object
    from hocket._search.proof.proving import prove
    from hocket._search.replaying import replay
    from hocket._search.result import Result
    from hocket._sweep.sweeping import sweep
    from hocket._world.network.hosts import Host, Network, current_host, open_network

__all__ = [
    "Calls",
    "Earlier",
    "Failure",
    "Faults",
    "Flaw",
    "History",
    "Host",
    "Keywords",
    "Log",
    "Network",
    "Refused",
    "Result",
    "Scenario",
    "UnorderedDict",
    "Violation",
    "always",
    "assume",
    "cancellable",
    "check_object",
    "choose",
    "current_host",
    "enabled_faults",
    "endless",
    "eventually",
    "explore",
    "explore_object",
    "explored",
    "interchangeable",
    "leads_to",
    "note",
    "open_network",
    "prove",
    "reads",
    "replay",
    "show",
    "sometimes",
    "sweep",
    "writes",
]

# Every pytest session imports this package for its plugin, so each name loads on first use.
_MODULES = {
    "_data.errors": "Refused Violation",
    "_explain.failure": "Failure",
    "_program.calls": "always assume cancellable choose enabled_faults eventually explored note "
    "endless leads_to reads show sometimes writes",
    "_program.faults": "Faults",
    "_program.interchanging": "interchangeable",
    "_program.linearizability": "History",
    "_program.log": "Log",
    "_program.objects.calling": "Calls",
    "_program.objects.session": "Earlier Keywords",
    "_program.scenario": "Flaw Scenario",
    "_program.unordered": "UnorderedDict",
    "_search.exploring": "explore",
    "_search.objects.exploring": "check_object explore_object",
    "_search.proof.proving": "prove",
    "_search.replaying": "replay",
    "_search.result": "Result",
    "_sweep.sweeping": "sweep",
    "_world.network.hosts": "Host Network current_host open_network",
}

if not TYPE_CHECKING:  # Type checkers would otherwise accept any name.

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module, names in _MODULES.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"hocket.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'hocket' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
