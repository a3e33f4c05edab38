"""Matches what a Codex home's threads have sent with what they have recorded.

Codex keeps mail in memory, and writes it to the recipient's rollout only when it is read. So mail
that is not there is lost only if a later turn has completed, or has read later mail.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

import attrs

from hocket_actors.identity import ThreadId
from hocket_actors.inspection.codex.home import Home
from hocket_actors.inspection.codex.rollout import Message, Receipt, Send


@attrs.define
class Ledger:
    lost: list[tuple[ThreadId, Send]] = attrs.Factory(list)
    pending: list[tuple[ThreadId, Send]] = attrs.Factory(list)
    doubled: list[tuple[ThreadId, list[Receipt], int]] = attrs.Factory(list)
    """With the number of times that it was sent. Each list begins with the recipient."""


def balance(home: Home) -> Ledger:
    sent: dict[ThreadId | None, dict[Message, list[Send]]] = defaultdict(lambda: defaultdict(list))
    for rollout in home.all_rollouts():
        for send in rollout.sends:
            sent[send.recipient][send.message].append(send)
    # A call that was cut short may have reached somebody.
    unaddressed = Counter({message: len(sends) for message, sends in sent[None].items()})
    ledger = Ledger()
    for thread in filter(home.is_read, home.rollouts):
        parts = home.rollouts[thread]
        recorded: dict[Message, list[Receipt]] = defaultdict(list)
        for receipt in (receipt for part in parts for receipt in part.receipts):
            recorded[receipt.message].append(receipt)
        # A turn that completes has taken all the mail that waited when it began.
        completed = (part.completed_turn_began for part in parts)
        emptied = max((*completed, *_overtaking(sent[thread], recorded)))
        for message, sends in sent[thread].items():
            receipts = recorded[message]
            owed = sorted((send for send in sends if send.acknowledged), key=_acknowledged)
            # Of equal texts, the earliest are taken to have arrived, which accuses the fewest.
            for send in owed[len(receipts) :]:
                is_lost = _acknowledged(send) < emptied
                (ledger.lost if is_lost else ledger.pending).append((thread, send))
            # Input looks like what a person types, who may repeat an agent's words.
            if message.kind != "input" and len(receipts) > len(sends) + unaddressed[message]:
                ledger.doubled.append((thread, receipts, len(sends)))
    return ledger


def _overtaking(
    sent: dict[Message, list[Send]], read: dict[Message, list[Receipt]]
) -> Iterator[str]:
    """Mail is read in order. So, for each that was read, a time by which all earlier mail was."""
    for message, sends in sent.items():
        for time, receipt in zip(sorted(send.time for send in sends), read[message], strict=False):
            yield min(time, receipt.turn_began)


def _acknowledged(send: Send) -> str:
    return send.acknowledged or ""
