"""Reads one of Codex's rollouts, a line at a time, and keeps only what the checks need.

A line that is JSON but of an unknown shape is passed over, since each release adds some.
"""

import contextlib
import hashlib
import json
import re
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any, Literal

import attrs

from hocket_actors.errors import CorruptRollout
from hocket_actors.identity import ThreadId
from hocket_actors.inspection.listing import shorten
from hocket_actors.status import State, Status

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Kind = Literal["task", "mail", "result", "input", "notice"]
"""V2 has tasks, which start a turn, mail and results. V1 has input, and notices of an end."""

_SENDING = ("spawn_agent", "send_message", "followup_task", "send_input")
_ENVELOPE = re.compile(r"Message Type: (\w+)\n.*?Payload:\n", re.DOTALL)
_KINDS: dict[str, Kind] = {"NEW_TASK": "task", "FINAL_ANSWER": "result"}
_NOTICE = re.compile(r"<subagent_notification>(.*)</subagent_notification>", re.DOTALL)
_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")


@attrs.frozen
class Message:
    """Equal at both ends. Mail has no id in Codex, so it is known by its author and text."""

    kind: Kind
    author: str
    """A path in V2, and an id in a notice. Input names none."""
    digest: bytes


@attrs.define
class Send:
    message: Message
    sender: ThreadId
    line: int
    excerpt: str
    time: str
    tool: str | None = None
    """None for the end of a turn."""
    recipient: ThreadId | None = None
    acknowledged: str | None = None
    """When the sender was told that it had been sent."""


@attrs.frozen
class Receipt:
    message: Message
    line: int
    turn_began: str


@attrs.define
class Rollout:
    """Times are as Codex writes them: in UTC, and of one width, so they compare as text."""

    file: Path
    thread: ThreadId
    parent: ThreadId | None = None
    """Only a spawned agent has one."""
    path: str | None = None
    nickname: str | None = None
    role: str | None = None
    version: str | None = None
    base: str | None = None
    """The rollout that this one continues without copying it."""
    turns: int = 0
    status: Status = attrs.field(default=Status(State.PENDING_INIT))
    completed_turn_began: str = ""
    sends: list[Send] = attrs.Factory(list)
    receipts: list[Receipt] = attrs.Factory(list)
    damaged: list[int] = attrs.Factory(list)
    cut: int | None = None
    out_of_sequence: list[int] = attrs.Factory(list)
    repeated: list[int] = attrs.Factory(list)
    """The lines that have the id of an earlier send or receipt."""


def read_rollout(file: Path) -> Rollout:
    with contextlib.closing(_lines(file)) as lines:
        numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
        match first := _parse(next(numbered, (0, b""))[1]):
            case {"type": "session_meta", "payload": {"id": str(thread)}}:
                reader = _Reader(Rollout(file, ThreadId(thread)), first)
            case _:
                raise CorruptRollout("it does not begin with a session_meta")
        for number, line in numbered:
            reader.read(number, line)
    return reader.rollout


def _lines(file: Path) -> Generator[bytes, None, None]:
    if not file.is_file():
        raise CorruptRollout("it is not a file")
    if file.suffix != ".zst":
        with file.open("rb") as plain:
            yield from plain
        return
    try:
        with zstd.open(file) as packed:
            yield from packed
    except (EOFError, zstd.ZstdError) as error:
        raise CorruptRollout(str(error)) from error


class _Reader:
    def __init__(self, rollout: Rollout, first: dict[str, Any]) -> None:
        self.rollout = rollout
        self.line, self.time, self.turn_began = 0, "", ""
        self.ordinal = first.get("ordinal")
        self.calls: dict[str, Send] = {}
        self.ids: set[str] = set()
        meta = first["payload"]
        self._describe(meta)
        # A fork opens with a copy of its source, whose turns and mail are not its own.
        self.in_copy = bool(meta.get("forked_from_id")) and rollout.base is None
        self.first_own_ordinal = meta.get("subagent_history_start_ordinal")

    def _describe(self, meta: dict[str, Any]) -> None:
        rollout = self.rollout
        rollout.version = _text(meta.get("multi_agent_version"))
        match meta.get("source"):
            case {"subagent": {"thread_spawn": {"parent_thread_id": str(parent), **spawn}}}:
                rollout.parent = ThreadId(parent)
                rollout.path = _text(spawn.get("agent_path"))
                rollout.nickname = _text(spawn.get("agent_nickname"))
                rollout.role = _text(spawn.get("agent_role"))
            case {"subagent": job}:  # Such as a review, which gets no edge.
                rollout.nickname = _text(job)
            case _:
                rollout.path = "/root"
        match meta.get("history_base"):
            case {"thread_id": str(base)}:
                rollout.base = base

    def read(self, number: int, line: bytes) -> None:
        record = _parse(line)
        if not isinstance(record, dict) or "type" not in record:
            if line.endswith(b"\n"):
                self.rollout.damaged.append(number)
            else:
                self.rollout.cut = number
            self.ordinal = None
            return
        self.line, self.time = number, _text(record.get("timestamp")) or self.time
        last, self.ordinal = self.ordinal, record.get("ordinal")
        if isinstance(last, int) and isinstance(self.ordinal, int) and self.ordinal != last + 1:
            self.rollout.out_of_sequence.append(number)
        self.in_copy = self.in_copy and not self._ends_copy(record)
        if self.in_copy:
            return
        match record:
            case {"type": "event_msg", "payload": dict(event)}:
                self._event(event)
            case {"type": "response_item", "payload": dict(item)}:
                self._item(item)
            case {"type": "turn_context", "payload": {"multi_agent_version": str(version)}}:
                self.rollout.version = self.rollout.version or version

    def _ends_copy(self, record: dict[str, Any]) -> bool:
        if isinstance(self.first_own_ordinal, int) and isinstance(self.ordinal, int):
            return self.ordinal >= self.first_own_ordinal
        # Nothing marks the end, and the copy has new times. But ids are UUIDv7, in order of time.
        match record.get("payload"):
            case {"type": "task_started" | "turn_started", "turn_id": str(turn)}:
                return bool(_ORDERED_ID.match(turn)) and turn > self.rollout.thread
        return False

    def _event(self, event: dict[str, Any]) -> None:
        rollout = self.rollout
        match event:
            case {"type": "task_started" | "turn_started"}:
                self.turn_began = self.time
                rollout.turns += 1
                rollout.status = Status(State.INTERRUPTED)
            case {"type": "task_complete" | "turn_complete", "error": {"message": str(error)}}:
                rollout.status = Status(State.ERRORED, error)
            case {"type": "task_complete" | "turn_complete"}:
                self._complete(_text(event.get("last_agent_message")))
            case {
                "type": "sub_agent_activity",
                "event_id": str(call),
                "agent_thread_id": str(to),
            } | {
                "item": {"type": "SubAgentActivity", "id": str(call), "agent_thread_id": str(to)}
            } if call in self.calls:
                self.calls[call].recipient = ThreadId(to)

    def _complete(self, answer: str | None) -> None:
        rollout = self.rollout
        rollout.status = Status(State.COMPLETED, answer)
        rollout.completed_turn_began = self.turn_began
        if rollout.parent is None or not answer:
            return
        if rollout.path and rollout.version == "v2":
            send = self._send("result", rollout.path, answer)
            send.acknowledged = self.time
        else:  # V1 tells of only one turn for each spawn or resume, so none is owed.
            send = self._send("notice", rollout.thread, answer)
        send.recipient = rollout.parent

    def _item(self, item: dict[str, Any]) -> None:
        match item:
            case {"type": "function_call", "name": str(tool), "call_id": str(call)}:
                arguments = _parse(item.get("arguments")) if tool in _SENDING else None
                if isinstance(arguments, dict) and self._is_new(item):
                    self._call(call, tool, arguments)
            case {"type": "function_call_output", "call_id": str(call)} if call in self.calls:
                self._acknowledge(self.calls.pop(call), _joined(item.get("output")))
            case {"type": "agent_message", "author": str(author)} if self._is_new(item):
                text = _joined(item.get("content"))
                if envelope := _ENVELOPE.match(text):
                    self._receive(_KINDS.get(envelope[1], "mail"), author, text[envelope.end() :])
            case {"type": "message", "role": "user"} if self._is_new(item):
                text = _joined(item.get("content"))
                match (notice := _NOTICE.match(text)) and _parse(notice[1]):
                    case {"agent_path": str(child), "status": {"completed": str(answer)}}:
                        self._receive("notice", child, answer)
                    case _:
                        self._receive("input", "", text)

    def _call(self, call: str, tool: str, arguments: dict[str, Any]) -> None:
        match arguments:
            case {"message": str(text)} if text:
                pass
            # Codex rewrites items that are not text, which then cannot be recognised.
            case {"items": list(items)} if all(map(_is_text, items)):
                text = _joined(items)
            case _:
                return
        if tool == "send_input" or (tool == "spawn_agent" and "task_name" not in arguments):
            send = self._send("input", "", text)
            if target := _text(arguments.get("target")):
                send.recipient = ThreadId(target)
        else:
            kind: Kind = "mail" if tool == "send_message" else "task"
            send = self._send(kind, self.rollout.path or "", text)
        send.tool = tool
        self.calls[call] = send

    def _acknowledge(self, send: Send, output: str) -> None:
        """Success is JSON or nothing, and a refusal is a sentence."""
        match _parse(output or "{}"):
            case {"agent_id": str(child)}:
                send.recipient, send.acknowledged = ThreadId(child), self.time
            case dict():
                send.acknowledged = self.time

    def _send(self, kind: Kind, author: str, text: str) -> Send:
        message = _message(kind, author, text)
        send = Send(message, self.rollout.thread, self.line, shorten(text), self.time)
        self.rollout.sends.append(send)
        return send

    def _receive(self, kind: Kind, author: str, text: str) -> None:
        receipt = Receipt(_message(kind, author, text), self.line, self.turn_began)
        self.rollout.receipts.append(receipt)

    def _is_new(self, item: dict[str, Any]) -> bool:
        if name := _text(item.get("id")):
            # A call's id comes from the model's server, and some servers use one id for all.
            name += self.time if item["type"] == "function_call" else ""
            name += _text(item.get("call_id")) or ""
            if name in self.ids:
                self.rollout.repeated.append(self.line)
                return False
            self.ids.add(name)
        return True


def _message(kind: Kind, author: str, text: str) -> Message:
    return Message(kind, author, hashlib.sha256(text.encode(errors="surrogatepass")).digest())


def _parse(data: Any) -> Any:
    try:
        return json.loads(data)
    except (TypeError, ValueError, RecursionError):
        return None


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _is_text(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") == "text"


def _joined(content: object) -> str:
    if not isinstance(content, list):
        return _text(content) or ""
    parts = (part for part in content if isinstance(part, dict))
    return "".join(_text(part.get("text") or part.get("encrypted_content")) or "" for part in parts)
