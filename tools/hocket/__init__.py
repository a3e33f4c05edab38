"""Finds, shrinks, replays and explains races in Trio programs."""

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
from hocket.scenario import Flaw, Scenario

__all__ = [
    "Flaw",
    "History",
    "Scenario",
    "Violation",
    "always",
    "cancellable",
    "choose",
    "eventually",
    "explored",
    "note",
    "reads",
    "show",
    "sometimes",
    "writes",
]
