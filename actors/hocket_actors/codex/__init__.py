"""Two releases of Codex as designs, faults included. `make conformance` checks them.

What both releases do is in `_BOTH`. Each design then names only the parts in which it differs.
"""

from types import MappingProxyType
from typing import NoReturn

import attrs

from hocket_actors.codex import (
    calling,
    closing,
    delivery,
    eviction,
    loading,
    mailbox,
    registry,
    residency,
    resuming,
    session,
    spawning,
    watching,
    writers,
)
from hocket_actors.design import DESIGN


def _unused(*arguments: object) -> NoReturn:
    """For a step that Codex does without, so that a flaw in it is refused and not ignored."""
    raise AssertionError("Codex's designs do not take this step")


_BOTH = attrs.evolve(
    DESIGN,
    registry=registry.CodexRegistry,
    thread_manager=writers.LockingThreadManager,
    mailbox=mailbox.MemoryMailbox,
    perform=calling.perform,
    load=loading.load,
    reserve_slot=eviction.reserve_slot,
    unload=eviction.unload,
    status=watching.status,
    cold_status=watching.cold_status,
    interrupt=watching.interrupt,
    send=delivery.send,
    spawn=spawning.spawn,
    link=spawning.link,
    close=closing.close,
    retire=closing.retire,
    resume=resuming.resume,
    revive=resuming.revive,
    walk_v1=resuming.walk_v1,
    restore_v2=resuming.restore_v2,
    try_victim=_unused,
    settled_status=_unused,
    resend_result=_unused,
)

CODEX_0_146 = attrs.evolve(
    _BOTH,
    release="0.146.0",
    residency=residency.PoppingResidency,
    session=session.CodexSession,
    worker=session.CodexWorker,
    restored_status=loading.forget_status,
    evict=eviction.evict,
    find_obstacle=eviction.any_mail_blocks,
    deliver=delivery.load_then_submit,
)

CODEX_0_177 = attrs.evolve(
    _BOTH,
    release="0.177.4",
    residency=residency.PinningResidency,
    session=session.ParkingSession,
    worker=session.ParkingWorker,
    restored_status=loading.keep_interruption,
    evict=eviction.evict_to_the_end,
    find_obstacle=eviction.only_work_blocks,
    deliver=delivery.park_or_submit,
)

DESIGNS = MappingProxyType(
    {"hocket": DESIGN, "codex-0.146": CODEX_0_146, "codex-0.177": CODEX_0_177}
)
"""By the names that `--set runtime=` takes."""
