"""Mail between agents, and the limits on text."""

import enum
import re
from collections.abc import Iterable

import attrs

from hocket_actors.errors import InvalidRequest
from hocket_actors.identity import Agent, ThreadId
from hocket_actors.status import State, Status

MAX_TEXT_LENGTH = 1_000_000
MAX_REQUEST_ID_LENGTH = 200


class MailKind(enum.StrEnum):
    """What a mail is, and whether it starts a turn."""

    MESSAGE = "message"
    """Queue-only: waits for a turn."""
    TASK = "task"
    """Trigger mail: starts a turn."""
    RESULT = "result"
    """Queue-only: a turn's answer."""
    ERROR = "error"
    """Queue-only: a turn failed."""


@attrs.frozen(repr=False)
class Mail:
    """One message for an agent."""

    id: str
    """Unique for its recipient. The Mailbox fills in an empty one."""
    sender: str
    """An agent's path, or `user`."""
    recipient: ThreadId
    kind: MailKind
    text: str
    reply_to: ThreadId | None = None
    """Who gets the result of the turn that reads this task, besides the parent (M1)."""

    @property
    def triggers(self) -> bool:
        return self.kind is MailKind.TASK

    @property
    def is_result(self) -> bool:
        return self.kind in (MailKind.RESULT, MailKind.ERROR)

    @property
    def has_request_id(self) -> bool:
        return ":" in self.id

    def __repr__(self) -> str:
        return f"{self.kind.value}({self.text!r})"


def request_mail_id(sender: Agent | None, request_id: str) -> str:
    """Each sender has its own request ids. No other kind of id has a colon."""
    return f"{sender.thread if sender else 'user'}:{request_id}"


def epoch_of_mail(mail: Mail) -> int:
    """Of an id that the Mailbox made up, such as `m3-12`, and else 0."""
    made_up = re.fullmatch(r"m([0-9]{1,17})-[0-9]+", mail.id)
    return int(made_up[1]) if made_up else 0


def result_mail(agent: Agent, turn: int, status: Status) -> Mail | None:
    """What the parent is owed for a turn. It is keyed by turn, so recovery can look for it."""
    if agent.parent is None or not status.is_final:
        return None
    kind = MailKind.ERROR if status.state is State.ERRORED else MailKind.RESULT
    return Mail(f"{agent.thread}#{turn}", agent.path, agent.parent, kind, status.text or "")


def with_result_id(agent: Agent, turn: int, status: Status) -> Status:
    result = result_mail(agent, turn, status)
    return status if result is None else Status(status.state, status.text, result.id)


def with_copies(mail: Mail, others: Iterable[ThreadId]) -> tuple[Mail, ...]:
    """The mail, and a copy for each of the others who is not its recipient already."""
    return mail, *(attrs.evolve(mail, recipient=one) for one in others if one != mail.recipient)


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
