"""Looks for lost and doubled records in a Codex home."""

from collections.abc import Iterator
from pathlib import Path

from hocket_actors.identity import ThreadId
from hocket_actors.inspection.checks import Finding
from hocket_actors.inspection.codex.home import Home, rollout_id
from hocket_actors.inspection.codex.ledger import balance
from hocket_actors.inspection.codex.rollout import Send


def check(home: Home) -> list[Finding]:
    """Problems first."""
    findings = [
        finding for one in (_files, _missing, _lines, _edges, _mail) for finding in one(home)
    ]
    return sorted(findings, key=lambda finding: not finding.problem)


def _files(home: Home) -> Iterator[Finding]:
    for store, reason in home.unavailable.items():
        yield Finding(f"unavailable-{store}", None, reason)
    for thread, reason in home.unreadable.items():
        yield Finding("unreadable-rollout", thread, reason)
    for one, other in home.doubles:
        message = f"it has both {home.name(one.file)} and {home.name(other.file)}"
        yield Finding("doubled-rollout", one.thread, message)


def _missing(home: Home) -> Iterator[Finding]:
    sends = (send for rollout in home.all_rollouts() for send in rollout.sends)
    known = {send.recipient for send in sends if send.acknowledged}
    known.update(home.index, (edge.parent for edge in home.edges.values()))
    present = {*map(rollout_id, home.files), None}
    for node in home.nodes():
        thread = node.thread
        if thread in home.rollouts or thread in home.unreadable:
            if rollout_id(Path(name := home.index.get(thread, ""))) not in present:
                yield Finding("missing-rollout", thread, f"its row names {name}, which is gone")
        elif thread in known:
            by = "a row of `threads`" if thread in home.index else "an edge"
            yield Finding("missing-rollout", thread, f"{by} names it, but it has no rollout")
        else:
            yield Finding("unfinished-spawn", thread, "it has an edge, and never ran", False)
    for rollout in home.all_rollouts():
        if rollout.base not in present:
            message = f"its history begins in the rollout {rollout.base}, which is gone"
            yield Finding("missing-rollout", rollout.thread, message)


def _lines(home: Home) -> Iterator[Finding]:
    for rollout in home.all_rollouts():
        for kind, lines, fault in (
            ("damaged-line", rollout.damaged, "is not a record, so Codex skips it"),
            ("cut-line", [rollout.cut] if rollout.cut else [], "stops short"),
            ("broken-sequence", rollout.out_of_sequence, "does not follow on from the one before"),
            ("doubled-mail", rollout.repeated, "repeats an earlier message"),
        ):
            if lines:
                more = f" ({len(lines):,} such lines)" if lines[1:] else ""
                message = f"line {lines[0]} of {home.name(rollout.file)} {fault}{more}"
                yield Finding(kind, rollout.thread, message)


def _edges(home: Home) -> Iterator[Finding]:
    if home.unavailable:
        return
    for node in home.nodes():
        if node.depth == 0 and node.thread in home.edges:
            yield Finding("edge-cycle", node.thread, "its edges lead round in a circle")
    for thread, parts in home.rollouts.items():
        edge, parent = home.edges.get(thread), parts[0].parent
        if edge and edge.parent != parent:
            message = f"its edge names the parent {edge.parent}, and overrules its rollout"
            yield Finding("moved", thread, message, False)
        elif parent and not edge and any(part.turns for part in parts):
            yield Finding("orphan", thread, f"it was spawned by {parent}, but has no edge")
        elif parent and not edge:
            yield Finding("unfinished-spawn", thread, "it has no edge, and never ran", False)


def _mail(home: Home) -> Iterator[Finding]:
    ledger = balance(home)
    for thread, send in ledger.lost:
        message = f"it has had a later turn without {_describe(home, send)}"
        yield Finding("lost-mail" if send.tool else "lost-result", thread, message)
    for thread, receipts, sent in ledger.doubled:
        first, last = receipts[0], receipts[-1]
        kind = "result" if first.message.kind in ("result", "notice") else "mail"
        message = (
            f"its rollout has one {kind} from {first.message.author} {len(receipts):,} times,"
            f" from line {first.line} to {last.line}, but only {sent:,} went out"
        )
        yield Finding(f"doubled-{kind}", thread, message)
    for thread, send in ledger.pending:
        message = f"{_describe(home, send)} is unread in memory, or was when Codex ended"
        yield Finding("pending-mail", thread, message, False)


def _describe(home: Home, send: Send) -> str:
    what = f"the {send.tool or 'result'} {send.excerpt!r}"
    return f"{what} from {_name(home, send.sender)} (line {send.line} of its rollout)"


def _name(home: Home, thread: ThreadId) -> str:
    return home.rollouts[thread][0].path or thread
