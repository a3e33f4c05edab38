"""Writes small homes in the layout of Codex 0.146 and 0.177."""

import contextlib
import datetime
import itertools
import json
import shutil
import sqlite3
import tempfile
from pathlib import Path

RELEASES = "0.146", "0.177"


class Home:
    def __init__(self, folder, release):
        self.folder, self.paginated = folder, release == "0.177"
        self.ticks = itertools.count(1)
        self.threads, self.edges = {}, {}

    def now(self):
        moment = datetime.datetime(2026, 8, 1) + datetime.timedelta(milliseconds=next(self.ticks))
        return moment.isoformat(timespec="milliseconds") + "Z"

    def new_id(self):
        return f"{next(self.ticks):08x}-0000-7000-8000-000000000000"

    def root(self, version="v2", **options):
        return Thread(self, version, "/root", **options).begin()

    def save(self):
        """As a kill leaves it: the rows are only in the database's log."""
        self.folder.mkdir(exist_ok=True)
        with (
            tempfile.TemporaryDirectory() as scratch,
            contextlib.closing(sqlite3.connect(Path(scratch, "state_5.sqlite"))) as database,
        ):
            database.executescript("""
                PRAGMA journal_mode = WAL;
                CREATE TABLE threads (id TEXT PRIMARY KEY, rollout_path TEXT);
                CREATE TABLE thread_spawn_edges (parent_thread_id, child_thread_id, status);
            """)
            rows = [(thread, f"/elsewhere/{file}") for thread, file in self.threads.items()]
            with database:
                database.executemany("INSERT INTO threads VALUES (?, ?)", rows)
                edges = self.edges.values()
                database.executemany("INSERT INTO thread_spawn_edges VALUES (?, ?, ?)", edges)
            shutil.copytree(scratch, self.folder, dirs_exist_ok=True)
        return self.folder


class Thread:
    def __init__(self, home, version, path, parent=None, fork=None, under="sessions/2026/08/01"):
        self.home, self.version, self.path, self.parent = home, version, path, parent
        self.id, self.mailbox, self.records, self.ordinal = home.new_id(), [], [], 0
        self.meta = {"id": self.id, "source": "cli", "multi_agent_version": version}
        if parent:
            spawn = {"parent_thread_id": parent.id, "agent_path": path, "agent_nickname": "Nick"}
            self.meta["source"] = {"subagent": {"thread_spawn": spawn}}
            home.edges[self.id] = parent.id, self.id, "open"
        copied = [*fork.records] if fork else []
        if fork:
            self.meta["forked_from_id"] = fork.id
        if fork and home.paginated and parent:
            self.meta["subagent_history_start_ordinal"] = 1 + len(copied)
        elif fork and home.paginated:
            self.meta["history_base"], copied = {"thread_id": fork.id}, []
            self.ordinal = fork.ordinal
        self._start_file(home.folder / under, self.id)
        for record in copied:
            self.write(*record)

    def _start_file(self, folder, ids):
        folder.mkdir(parents=True, exist_ok=True)
        self.file = folder / f"rollout-2026-08-01T00-00-00-{ids}.jsonl"
        self.home.threads[self.id] = self.file.relative_to(self.home.folder)
        self.write("session_meta", self.meta)

    def revert(self):
        self.meta = self.meta | {"history_base": {"thread_id": self.id}}
        self._start_file(self.file.parent, f"{self.id}_{self.home.new_id()}")

    def write(self, kind, payload):
        line = {"timestamp": self.home.now(), "type": kind, "payload": payload}
        line |= {"ordinal": self.ordinal} if self.home.paginated else {}
        self.ordinal += 1
        self.records.append((kind, payload))
        with self.file.open("a") as file:
            print(json.dumps(line), file=file)

    def item(self, kind, **fields):
        self.write("response_item", {"type": kind, "id": self.home.new_id(), **fields})

    def begin(self):
        self.write("event_msg", {"type": "task_started", "turn_id": self.home.new_id()})
        return self

    def read(self):
        while self.mailbox:
            self.receive(*self.mailbox.pop(0))
        return self

    def receive(self, sender, kind, text):
        if self.version == "v1":
            if kind == "FINAL_ANSWER":
                notice = json.dumps({"agent_path": sender.id, "status": {"completed": text}})
                text = f"<subagent_notification>\n{notice}\n</subagent_notification>"
            return self.item("message", role="user", content=[{"type": "input_text", "text": text}])
        head = f"Message Type: {kind}\nTask name: {self.path}\nSender: {sender.path}\nPayload:\n"
        content = [{"text": head}, {"encrypted_content": text}]
        content = [{"text": head + text}] if kind == "FINAL_ANSWER" else content
        return self.item("agent_message", author=sender.path, recipient=self.path, content=content)

    def finish(self, text):
        self.write("event_msg", {"type": "task_complete", "last_agent_message": text})
        if self.parent:
            self.parent.mailbox.append((self, "FINAL_ANSWER", text))
        return self

    def spawn(self, name, text="work", *, fork=False):
        v2 = self.version == "v2"
        call = self.call("spawn_agent", message=text, **{"task_name": name} if v2 else {})
        path = f"{self.path}/{name}" if v2 else None
        child = Thread(self.home, self.version, path, self, self if fork else None)
        self._succeed(call, child, {"task_name": path} if v2 else {"agent_id": child.id})
        child.mailbox.append((self, "NEW_TASK", text))
        return child.begin().read()

    def send(self, to, text, tool="send_message"):
        v2 = self.version == "v2"
        call = self.call(tool if v2 else "send_input", target=to.path or to.id, message=text)
        self._succeed(call, to, None if v2 else {"submission_id": self.home.new_id()})
        to.mailbox.append((self, "MESSAGE" if tool == "send_message" else "NEW_TASK", text))

    def follow_up(self, to, text):
        self.send(to, text, "followup_task")
        return to.begin().read()

    def call(self, tool, **arguments):
        call = self.home.new_id()
        self.item("function_call", name=tool, call_id=call, arguments=json.dumps(arguments))
        return call

    def _succeed(self, call, to, output):
        if self.version == "v2" and self.home.paginated:
            activity = {"type": "SubAgentActivity", "id": call, "agent_thread_id": to.id}
            self.write("event_msg", {"type": "item_completed", "item": activity})
        elif self.version == "v2":
            activity = {"type": "sub_agent_activity", "event_id": call, "agent_thread_id": to.id}
            self.write("event_msg", activity)
        self.item("function_call_output", call_id=call, output=json.dumps(output) if output else "")
