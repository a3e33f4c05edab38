"""A folder's tree, as one row for each thread."""

from collections.abc import Iterator, Sequence

import attrs

from hocket_actors.identity import ThreadId
from hocket_actors.inspection.survey import Survey

MAX_INDENT = 20
MAX_NAME = 64
MAX_TEXT = 50


@attrs.frozen
class Row:
    """None stands for what is not known, or does not apply."""

    thread: ThreadId
    path: str | None
    parent: ThreadId | None
    depth: int
    rollout: str
    """`exists`, `unreadable` or `missing`. In a Codex home, also `archived`."""
    edge: str | None
    resumes: bool
    version: str | None
    role: str | None
    turns: int | None
    status: str | None
    text: str | None
    unread: int | None
    nickname: str | None = None
    """Codex gives one to each child, and no path to those of V1."""


def rows(survey: Survey) -> Iterator[Row]:
    for node in survey.nodes():
        thread = node.thread
        edge, digest = survey.edges.get(thread), survey.rollouts.get(thread)
        summary = digest.summary if digest else None
        read = digest.mail_ids if digest else ()
        unread = sum(mail.id not in read for mail in survey.unread.get(thread, ()))
        yield Row(
            thread,
            summary.agent.path if summary else None,
            edge.parent if edge else None,
            node.depth,
            "exists" if digest else "unreadable" if survey.exists(thread) else "missing",
            edge.status.value if edge else None,
            node.resumes,
            summary.agent.version.value if summary else None,
            summary.agent.role if summary else None,
            summary.turns if summary else None,
            summary.status.state.value if summary else None,
            summary.status.text if summary else None,
            None if "mail" in survey.unavailable else unread,
        )


def table(found: Sequence[Row]) -> list[str]:
    cells = [("AGENT", "THREAD", "ROLLOUT", "EDGE", "UNREAD", "LAST STATUS"), *map(_cells, found)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def _cells(row: Row) -> tuple[str, ...]:
    path = row.path or row.nickname or "?"
    name = shorten(path.rpartition("/")[2], MAX_NAME) if row.depth else shorten(path)
    status = row.status or "?"
    return (
        "  " * min(row.depth, MAX_INDENT) + name,
        shorten(row.thread),
        row.rollout,
        row.edge or ("-" if row.resumes else "none"),
        "?" if row.unread is None else str(row.unread),
        status if row.text is None else f"{status} {shorten(row.text)!r}",
    )


def shorten(text: str, width: int = MAX_TEXT) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
