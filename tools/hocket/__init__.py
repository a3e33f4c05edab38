"""Finds, shrinks, replays and explains races in Trio programs."""

from hocket.errors import Violation
from hocket.exploring import explore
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
from hocket.replaying import replay
from hocket.result import Failure, Result
from hocket.scenario import Flaw, Scenario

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
