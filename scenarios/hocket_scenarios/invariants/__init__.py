"""What must hold in every scenario. None of these knows about any scenario or flaw."""

from hocket_scenarios.invariants import agreement, mail, slots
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
    mail.NoDoubledMail,
    mail.MailInOrder,
    mail.NoStrandedMail,
    slots.NoLeak,
    agreement.TurnEndsOnce,
    agreement.ActorsAgree,
    agreement.StatusKept,
    agreement.BoundedWait,
)

__all__ = ["INVARIANTS", "Invariant", "on"]
