"""A Codex home's trees, as one row for each thread."""

from collections import Counter
from collections.abc import Iterator

from hocket_actors.inspection.codex.home import Home
from hocket_actors.inspection.codex.layout import ARCHIVE
from hocket_actors.inspection.codex.ledger import balance
from hocket_actors.inspection.listing import Row


def rows(home: Home) -> Iterator[Row]:
    unread = Counter(thread for thread, _ in balance(home).pending)
    for node in home.nodes():
        thread = node.thread
        edge, parts = home.edges.get(thread), home.rollouts.get(thread, [])
        last = next((part for part in reversed(parts) if part.turns), parts[-1] if parts else None)
        if thread in home.unreadable:
            rollout = "unreadable"
        elif last:
            rollout = "archived" if home.name(last.file).startswith(ARCHIVE) else "exists"
        else:
            rollout = "missing"
        yield Row(
            thread,
            last.path if last else None,
            edge.parent if edge else None,
            node.depth,
            rollout,
            edge.status.value if edge else None,
            node.resumes,
            last.version if last else None,
            last.role if last else None,
            sum(part.turns for part in parts) if last else None,
            last.status.state.value if last else None,
            last.status.text if last else None,
            unread[thread] if home.is_read(thread) else None,
            last.nickname if last else None,
        )
