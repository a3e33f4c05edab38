"""What must hold in every scenario. None of these knows about any scenario or flaw."""

from hocket_scenarios.invariants import (
    agreement,
    durability,
    identities,
    limits,
    mail,
    slots,
    topology,
    turns,
    waits,
)
from hocket_scenarios.invariants.base import Invariant, on

# Where several break at once, the first is reported, so the most telling come first.
INVARIANTS: tuple[type[Invariant], ...] = (
    slots.OneSession,
    slots.Capacity,
    slots.NoFalseRefusal,
    slots.NoAbortedTurn,
    slots.SafeEviction,
    agreement.SoundRollouts,
    mail.NoLostMail,
    mail.NoLostResult,
    mail.NoDoubledMail,
    durability.Durable,
    durability.FreshIds,
    mail.MailInOrder,
    mail.NoStrandedMail,
    slots.NoLeak,
    turns.TurnEndsOnce,
    turns.NoEmptyTurn,
    turns.NoStaleStep,
    turns.NoLateWrite,
    turns.CurrentSettings,
    topology.SoundGraph,
    agreement.ActorsAgree,
    agreement.StatusKept,
    waits.BoundedWait,
    waits.NoMissedWakeUp,
    slots.NoNeedlessSparing,
    identities.OneIdentity,
    identities.KnownAgents,
    limits.WithinDepth,
    limits.WithinRegistered,
    limits.WithinRunning,
    topology.FollowsEdges,
    topology.QuietRestart,
    topology.V1NeedsResume,
    durability.IndexKeptUp,
    agreement.EventsAgree,
    agreement.MatchesModel,
)

__all__ = ["INVARIANTS", "Invariant", "on"]
