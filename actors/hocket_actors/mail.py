"""Mail between agents, and the limits on text."""

import enum

import attrs

from hocket_actors.errors import InvalidRequest
from hocket_actors.identity import Agent, ThreadId
from hocket_actors.status import State, Status

MAX_TEXT_LENGTH = 1_000_000
MAX_REQUEST_ID_LENGTH = 200


class MailKind(enum.StrEnum):
    MESSAGE = "message"
    """Queue-only: waits for a turn."""
    TASK = "task"
    """Trigger mail: starts a turn."""
    RESULT = "result"
    """Queue-only: a child's answer."""
    ERROR = "error"
    """Queue-only: a child's turn failed."""


@attrs.frozen(repr=False)
class Mail:
    id: str
    """Unique for its recipient. The Mailbox fills in an empty one."""
    sender: str
    """An agent's path, or `user`."""
    recipient: ThreadId
    kind: MailKind
    text: str

    @property
    def triggers(self) -> bool:
        return self.kind is MailKind.TASK

    @property
    def is_result(self) -> bool:
        return self.kind in (MailKind.RESULT, MailKind.ERROR)

    def __repr__(self) -> str:
        return f"{self.kind.value}({self.text!r})"


def result_mail(agent: Agent, turn: int, status: Status) -> Mail | None:
    """What the parent is owed for a turn. It is keyed by turn, so it is safe to send again."""
    if agent.parent is None or not status.is_final:
        return None
    kind = MailKind.ERROR if status.state is State.ERRORED else MailKind.RESULT
    return Mail(f"{agent.thread}#{turn}", agent.path, agent.parent, kind, status.text or "")


def check_text(text: str) -> None:
    if not isinstance(text, str):
        raise InvalidRequest(f"expected text, not {type(text).__name__}")
    if len(text) > MAX_TEXT_LENGTH:
        raise InvalidRequest(f"the text is longer than {MAX_TEXT_LENGTH:,} characters")


def check_message(text: str, request_id: str | None) -> None:
    check_text(text)
    if not text.strip():
        raise InvalidRequest("the message is blank")
    if request_id is not None and not (
        isinstance(request_id, str)
        and 0 < len(request_id) <= MAX_REQUEST_ID_LENGTH
        and request_id.isprintable()
    ):
        raise InvalidRequest(
            f"a request id is a string of 1 to {MAX_REQUEST_ID_LENGTH} printable characters"
        )
