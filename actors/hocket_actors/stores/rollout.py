"""The rollout format: JSON Lines of `{"ordinal", "type", "payload"}`, starting with a `meta`.

An appended line also has `synced`: how many lines were known to be synced when it was written.
That tells the zeros that a power cut leaves in unsynced lines from damage to synced ones.
"""

import codecs
import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

import attrs
import cattrs
from cattrs.gen import make_dict_unstructure_fn, override
from cattrs.preconf.json import make_converter

from hocket_actors.errors import CorruptRollout, NewerFormat
from hocket_actors.identity import ROOT_PATH, Agent, ThreadId, parse_thread_id, resolve_path
from hocket_actors.mail import Mail
from hocket_actors.status import INTERRUPTED, PENDING_INIT, Status

FORMAT = 1

UNREADABLE = (
    cattrs.BaseValidationError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)
"""What `converter` raises for data of the wrong shape."""


def _exactly(value: object, kind: type) -> object:
    """Left to itself, cattrs would read a `null` as the text "None"."""
    # `kind` may be a StrEnum.
    if type(value) not in kind.__mro__:
        raise TypeError(f"expected {kind.__name__}, not {type(value).__name__}")
    return kind(value)


converter = make_converter()
converter.register_structure_hook(str, _exactly)
converter.register_structure_hook(int, _exactly)
converter.register_unstructure_hook(
    Mail, make_dict_unstructure_fn(Mail, converter, reply_to=override(omit_if_default=True))
)
converter.register_unstructure_hook(
    Status, make_dict_unstructure_fn(Status, converter, result_id=override(omit=True))
)


@attrs.frozen
class Meta:
    agent: Agent
    format: int = FORMAT


@attrs.frozen
class TurnStart:
    turn: int


@attrs.frozen
class Reply:
    turn: int
    step: int
    text: str


@attrs.frozen
class TurnEnd:
    turn: int
    status: Status


Record = Meta | TurnStart | Mail | Reply | TurnEnd

_TYPES: dict[str, type[Record]] = {
    "meta": Meta,
    "turn_start": TurnStart,
    "mail": Mail,
    "reply": Reply,
    "turn_end": TurnEnd,
}
_NAMES = {kind: name for name, kind in _TYPES.items()}

# A line that ends like this was written in full. Taken for torn, it would be deleted (F2).
_WHOLE_LINE = re.compile(rb"\}\W*[\r\n]\Z")


@attrs.frozen
class Summary:
    """What the index keeps of a rollout."""

    agent: Agent
    turns: int
    status: Status
    requesters: tuple[ThreadId, ...] = ()
    """Those besides the parent whose follow-ups the last turn read (M1)."""

    def after(self, records: Iterable[Record]) -> "Summary":
        """A turn with no recorded end was interrupted."""
        turns, status, requesters = self.turns, self.status, self.requesters
        for record in records:
            if isinstance(record, TurnStart):
                turns, status, requesters = record.turn, INTERRUPTED, ()
            elif isinstance(record, TurnEnd):
                status = record.status
            elif isinstance(record, Mail) and record.reply_to and record.reply_to not in requesters:
                requesters += (record.reply_to,)
        return Summary(self.agent, turns, status, requesters)


# cattrs compiles a hook on first use, which a search would rewind and repeat in every run.
# Making one may empty the cache of the others, so each is asked for twice.
for _kind in (*_TYPES.values(), Summary, ThreadId, str, int) * 2:
    converter.get_structure_hook(_kind)
    converter.get_unstructure_hook(_kind)


@attrs.frozen(repr=False)
class History:
    """An agent's rollout, as it was read."""

    agent: Agent
    turns: int
    status: Status
    records: tuple[Record, ...]
    ordinals: tuple[int, ...]
    """Of every line, including those of a type that this release does not know."""
    size: int
    """Bytes up to the end of the last whole record."""
    torn: bool = False
    """Whether the remains of unfinished writes follow."""
    unterminated: bool = False
    """Whether the last whole record lacks its newline."""
    requesters: tuple[ThreadId, ...] = ()

    @property
    def mail(self) -> list[Mail]:
        return [record for record in self.records if isinstance(record, Mail)]

    @property
    def summary(self) -> Summary:
        return Summary(self.agent, self.turns, self.status, self.requesters)

    def __repr__(self) -> str:
        return f"History({self.agent}, {self.turns} turns, {self.status!r})"


def encode(records: Iterable[Record], first_ordinal: int, synced: int | None = None) -> bytes:
    claim = {} if synced is None else {"synced": synced}
    lines = (
        {
            "ordinal": ordinal,
            **claim,
            "type": _NAMES[type(record)],
            "payload": converter.unstructure(record),
        }
        for ordinal, record in enumerate(records, first_ordinal)
    )
    return "".join([json.dumps(line) + "\n" for line in lines]).encode()


def decode(thread: ThreadId, data: bytes) -> History:
    """A crash can tear the last line, or zero part of the unsynced ones. All else is damage."""
    data, hole, beyond = data.partition(b"\0")
    records: list[Record] = []
    ordinals: list[int] = []
    size = offset = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    torn = bool(hole)
    for number, line in enumerate(data[offset:].splitlines(keepends=True), 1):
        offset += len(line)
        if line.isspace():
            continue
        try:
            ordinal, record = _parse(thread, line)
        except _NotJson:
            if data[offset:].strip() or _WHOLE_LINE.search(line[-80:]):
                raise CorruptRollout(f"line {number} of rollout {thread} is not JSON") from None
            torn = True
            break
        except UNREADABLE:
            raise CorruptRollout(f"line {number} of rollout {thread} is not a record") from None
        ordinals.append(ordinal)
        if record is not None:
            records.append(record)
        size = offset
    if not records or not isinstance(meta := records[0], Meta) or meta.agent.thread != thread:
        raise CorruptRollout(f"rollout {thread} does not start with its own meta record")
    if hole and _most_synced(beyond) > ordinals[-1] + 1:
        raise CorruptRollout(f"line {len(ordinals) + 1} of rollout {thread} has been zeroed")
    summary = Summary(meta.agent, 0, PENDING_INIT).after(records)
    return History(
        meta.agent,
        summary.turns,
        summary.status,
        tuple(records),
        tuple(ordinals),
        size,
        torn,
        unterminated=data[size - 1 : size] != b"\n",
        requesters=summary.requesters,
    )


def _most_synced(data: bytes) -> int:
    """The most lines that any whole line in `data` says had been synced."""
    most = 0
    for line in data.splitlines():
        with contextlib.suppress(*UNREADABLE):
            fields = json.loads(line.rpartition(b"\0")[2].decode())
            # A line that does not say may have been synced itself, unless it is a reply.
            implied = 0 if fields["type"] == "reply" else fields["ordinal"]
            most = max(most, fields.get("synced", implied))
    return most


class _NotJson(Exception):
    pass


def _parse(thread: ThreadId, line: bytes) -> tuple[int, Record | None]:
    """A line's ordinal, and its record unless this release does not know the type."""
    try:
        fields = json.loads(line.decode())
    except (ValueError, RecursionError):
        raise _NotJson from None
    ordinal = converter.structure(fields["ordinal"], int)
    return ordinal, _structure(thread, fields["type"], fields["payload"])


def _structure(thread: ThreadId, name: str, payload: Any) -> Record | None:
    if name == "meta" and payload.get("format", FORMAT) > FORMAT:
        raise NewerFormat(f"rollout {thread} has format {payload['format']}; this reads {FORMAT}")
    if name not in _TYPES:
        return None
    record = converter.structure(payload, _TYPES[name])
    if isinstance(record, Meta):
        _check_identity(record.agent)
    if isinstance(record, TurnEnd) and not record.status.is_evictable:
        raise ValueError("no turn ends in this state")
    return record


def _check_identity(agent: Agent) -> None:
    if resolve_path(ROOT_PATH, agent.path) != agent.path:
        raise ValueError("the path is not absolute")
    if (agent.parent is None) != (agent.path == ROOT_PATH) or agent.parent == agent.thread:
        raise ValueError("only /root has no parent, and no agent is its own")
    if agent.parent is not None:
        parse_thread_id(agent.parent)
