"""Switches of thread at calls on the files that a run may change.

Sampled runs always have them. They multiply a proof's schedules, so it goes without until two
strands are seen to use one file at the same time, and then starts again.
"""

import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from hocket._cpython.frames import getframe
from hocket._engine import Run, Strand, is_atomic, offer_switch, uncontrolled

SHARED = "files"  # The assumption that says so.
EVERY_DATABASE = "/dev/null/sqlite"  # No file can have this path.

# A use of a file also passes through each folder above it, and a write may change its entries.
_CONFLICTS = {
    "write": {"write", "read", "write below", "read below"},
    "read": {"write", "write below"},
    "write below": {"write", "read"},
    "read below": {"write"},
}


class _Use(NamedTuple):
    strand: Strand
    kind: str
    beside: frozenset[Strand]  # The threads that were alive.


_uses: dict[str, set[_Use]] = {}


def is_among_threads(run: Run) -> bool:
    threads = run.threads
    return (
        bool(threads and (threads.live or threads.has_fixed_steps))
        and run.control.model.version >= 3
    )


def before_a_use(run: Run, path: str, writes: bool) -> None:
    if not path or not is_among_threads(run) or is_atomic(getframe(1)):
        return
    with uncontrolled():
        real = os.path.realpath(path)
        if not (path is EVERY_DATABASE or run.control.boundary.rules.may_change(real)):
            return
    if SHARED not in run.control.assumes and _is_shared(run, real, "write" if writes else "read"):
        run.assume(SHARED, "threads that share one do not switch within a system call on it")
    if run.random_seed or run.control.model.files:
        offer_switch(run)


def _is_shared(run: Run, real: str, kind: str) -> bool:
    assert run.threads is not None
    strand, live = run.strands.current, frozenset[Strand](run.threads.live)
    if not _uses:
        run.defer(_uses.clear)
    for path, how in _with_its_folders(real, kind):
        uses = _uses.setdefault(path, set())
        if any(it.kind in _CONFLICTS[how] and _overlap(it, strand, live) for it in uses):
            return True
        uses.add(_Use(strand, how, live))
    return False


def _with_its_folders(path: str, kind: str) -> Iterator[tuple[str, str]]:
    yield path, kind
    while (folder := os.path.dirname(path)) != path:
        yield (path := folder), f"{kind} below"


def _overlap(earlier: _Use, strand: Strand, live: Collection[Strand]) -> bool:
    return earlier.strand is not strand and (earlier.strand in live or strand in earlier.beside)
