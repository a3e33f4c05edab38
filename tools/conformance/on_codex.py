"""Plays a script on the real Codex."""

import itertools
import json
import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import trio

from conformance import scripts
from conformance.app_server import AppServer, open_app_server, until
from conformance.isolation import require_isolation
from conformance.model_server import Item
from conformance.scripts import IDLE, NOTHING, OK, USER, Call, Refusal, Script, Step, words
from hocket_actors import Version

QUIET_SECONDS, LONG_QUIET_SECONDS = 0.004, 0.1

_WAIT_SECONDS, _HANG_SECONDS = 10, 5
_NO_THREAD = "00000000-0000-7000-8000-000000000000"

_REFUSALS: dict[Refusal, str] = {
    "limit": "limit reached|^unsupported call",  # At `max_depth` an agent has none of the tools.
    "unknown": "not found|no rollout found",
    "taken": "already exists",
    "died": "is closed|died",
    "busy": "active writer|already has a live local writer|already running",
    "invalid": "must use only|reserved|root agent|root is not|interrupt itself",
}


class Player:
    """One tree of agents, with a root of its own."""

    def __init__(self, nursery: trio.Nursery, server: AppServer, version: Version) -> None:
        self.nursery = nursery
        self.server = server
        self.model = server.model
        self.version = version
        self.threads: dict[str, str] = {}
        self._calls = itertools.count(1)

    @property
    def names(self) -> dict[str, str]:
        return {thread: name for name, thread in self.threads.items()}

    async def play(self, script: Script, gap: float) -> list[str]:
        """Of two calls released together, the second comes `gap` seconds later, or else earlier."""
        self.threads["root"] = (await self.server.ask("thread/start"))["thread"]["id"]
        await self._prompt()
        return [await self._step(step, gap) for step in script.steps]

    async def _prompt(self) -> None:
        root = self.threads["root"]
        await self.server.ask("turn/start", threadId=root, input=[{"type": "text", "text": "go"}])
        await until(lambda: root in self.model.held)
        await self.server.rest()

    async def _step(self, step: Step, gap: float) -> str:
        if step[0].actor == USER:
            return await self._look(step[0])
        if not all(self._is_running(call.actor) for call in step):
            return IDLE
        items = {call: self._item(call) for call in step}
        for position, call in enumerate(reversed(step) if gap < 0 else step):
            time.sleep(abs(gap) * position)  # Trio's timers count whole milliseconds.
            await self.model.answer(self.threads[call.actor], items[call])
        stopped = {call.arguments[0] for call in step if call.verb in ("close", "interrupt")}
        for call in step:
            if call.verb != "finish":
                # A call may sleep on a timer, which looks like rest.
                seconds = LONG_QUIET_SECONDS if call.actor in stopped else _HANG_SECONDS
                with trio.move_on_after(seconds + (_WAIT_SECONDS if call.verb == "wait" else 0)):
                    await until(partial(self._is_running, call.actor))
        await self.server.rest()
        results = [self._result(call, items[call]) for call in step]
        self._learn_names(step)
        for call in step:
            await self._catch_up(call)
        return " || ".join(results)

    async def _catch_up(self, call: Call) -> None:
        """One more request, as what the call set off may have come too late for the last."""
        if call.verb not in ("finish", "step") and self._is_running(call.actor):
            thread = self.threads[call.actor]
            await self.model.answer(thread, self._item(Call(call.actor, "step")))
            await until(lambda: thread in self.model.held)
            await self.server.rest()

    def _is_running(self, name: str) -> bool:
        return self.threads.get(name) in self.model.held

    def _learn_names(self, step: Step) -> None:
        spawned = {self.threads[it.actor]: it.arguments[0] for it in step if it.verb == "spawn"}
        for parent, child, _ in self.server.edges() if spawned else ():
            if parent in spawned and child not in self.names:
                self.threads[spawned[parent]] = child

    async def _look(self, call: Call) -> str:
        names = self.names
        match call.verb, *call.arguments:
            case "seen", name:
                request = self.model.latest.get(self.threads.get(name, ""))
                return words(_mail_in(request.history if request else []))
            case ("running",):
                return words(sorted(filter(self._is_running, self.threads)))
            case ("loaded",):
                loaded = (await self.server.ask("thread/loaded/list"))["data"]
                return words(sorted(names[thread] for thread in loaded if thread in names))
            case ("edges",):
                ours = (edge for edge in self.server.edges() if edge[0] in names)
                return scripts.edges((names[up], names[down], state) for up, down, state in ours)
            case ("kill",):
                await self.server.kill()
                self.model.held.clear()
                await self.server.start(self.nursery)
                await self.server.ask("thread/resume", threadId=self.threads["root"])
                await self._prompt()
                return OK
        raise ValueError(f"unknown step: {call}")

    def _item(self, call: Call) -> Item:
        """What the model says."""
        number = next(self._calls)
        if call.verb == "finish":
            content = [{"type": "output_text", "text": call.arguments[0]}]
            message = {"type": "message", "id": f"message_{number}", "role": "assistant"}
            return {**message, "phase": "final_answer", "content": content}
        is_v1 = self.version is Version.V1
        tool, arguments = self._v1_tool(call) if is_v1 else _v2_tool(call)
        return {
            "type": "function_call",
            "call_id": f"call_{number}",
            "namespace": "multi_agent_v1" if is_v1 else "collaboration",
            "name": tool,
            "arguments": json.dumps(arguments),
        }

    def _v1_tool(self, call: Call) -> tuple[str, Item]:
        target = self.threads.get(call.arguments[0], _NO_THREAD) if call.arguments else None
        match call.verb, *call.arguments:
            case "spawn", _, text:
                return "spawn_agent", {"message": text}
            case "follow" | "redirect" as verb, _, text:
                interrupt = verb == "redirect"
                return "send_input", {"target": target, "message": text, "interrupt": interrupt}
            case "wait", _:
                return "wait_agent", {"targets": [target], "timeout_ms": 1000 * _WAIT_SECONDS}
            case "close", _:
                return "close_agent", {"target": target}
            case "resume", _:
                return "resume_agent", {"id": target}
            case ("step",):
                return "no_such_tool", {}
        raise ValueError(f"unknown step for V1: {call}")

    def _result(self, call: Call, item: Item) -> str:
        if call.verb in ("finish", "step"):
            return OK
        if not self._is_running(call.actor):
            return NOTHING
        history = self.model.latest[self.threads[call.actor]].history
        outputs = {it["call_id"]: it["output"] for it in history if "output" in it}
        return _read_output(call.verb, outputs[item["call_id"]])


def _v2_tool(call: Call) -> tuple[str, Item]:
    match call.verb, *call.arguments:
        case "spawn", name, text:
            task = name.rpartition("/")[2]
            return "spawn_agent", {"task_name": task, "message": text, "fork_turns": "none"}
        case "send", name, text:
            return "send_message", {"target": scripts.path_of(name), "message": text}
        case "follow", name, text:
            return "followup_task", {"target": scripts.path_of(name), "message": text}
        case "interrupt", name:
            return "interrupt_agent", {"target": scripts.path_of(name)}
        case ("mail",):
            return "wait_agent", {"timeout_ms": 1}
        case ("list",):
            return "list_agents", {}
        case ("step",):
            return "no_such_tool", {}
    raise ValueError(f"unknown step for V2: {call}")


def _status(value: str | dict[str, str]) -> str:
    return value if isinstance(value, str) else scripts.status(*next(iter(value.items())))


_ANSWERS: dict[str, Callable[[Any], str]] = {
    "interrupt": lambda answer: _status(answer["previous_status"]),
    "resume": lambda answer: _status(answer["status"]),
    "wait": lambda answer: words(map(_status, answer["status"].values())),
    "mail": lambda answer: NOTHING if answer["timed_out"] else OK,
    "list": lambda answer: scripts.listing(
        {scripts.name_of(it["agent_name"]): _status(it["agent_status"]) for it in answer["agents"]}
    ),
}


def _read_output(verb: str, output: str | list[Item]) -> str:
    """A success is JSON or empty, and a refusal is prose."""
    text = output if isinstance(output, str) else "".join(part["text"] for part in output)
    if not text or text.startswith("{"):
        return _ANSWERS[verb](json.loads(text)) if verb in _ANSWERS else OK
    kinds = (scripts.refused(why) for why, form in _REFUSALS.items() if re.search(form, text))
    return next(kinds, text)


def _mail_in(history: list[Item]) -> list[str]:
    mail = [it for it in history if it.get("type") == "agent_message" or it.get("role") == "user"]
    text = json.dumps([it["content"] for it in mail]).replace("\\n", " ")
    return re.findall(r'\bm\d+\b|(?<=status\\":\\")(?:shutdown|not_found)', text)


def play_on_codex(
    binary: Path, script: Script, gaps: Sequence[float] = (0.0,), quiet: float = QUIET_SECONDS
) -> list[list[str]]:
    """Plays it once for each gap, in one process."""
    require_isolation()

    async def play() -> list[list[str]]:
        config = script.config
        async with trio.open_nursery() as nursery:
            async with open_app_server(nursery, binary, config, quiet) as server:
                player = partial(Player, nursery, server, config.version)
                plays = [await player().play(script, gap) for gap in gaps]
            nursery.cancel_scope.cancel()
        return plays

    return trio.run(play)
