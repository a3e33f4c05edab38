"""The events that a call must publish when nothing else is going on.

The invariants know of the runtime only by its events, so one that is left out would blind them.
"""

from hocket_actors import NoSlot, events
from hocket_scenarios.model import operations as op


def events_of(operation: op.Operation, result: object) -> dict[type[events.Event], int]:
    """How many there must be of each of these kinds. Any others are not judged."""
    if isinstance(result, type):
        return {events.MailAcknowledged: 0} | ({events.SlotRefused: 1} if result is NoSlot else {})
    match operation:
        case op.Wait() | op.WaitForMail():
            return {events.WaitBegan: 1, events.WaitTimedOut: 0 if result else 1}
        case op.Send() | op.FollowUp() | op.Spawn() | op.Prompt() if not operation.request_id:
            return {events.MailAcknowledged: 1}
        case op.NextStep() if result:
            return {events.StepBegan: 1, events.ReplyRecorded: 1}
        case op.Unload() if not result:
            return {events.VictimClaimed: 1, events.VictimSpared: 1}
        case op.Resume() if isinstance(result, op.Back):
            return {events.ResumeBegan: 1, events.ResumeSkipped: len(result.skipped)}
        case op.Configure():
            return {events.Configured: 1}
    return {}
