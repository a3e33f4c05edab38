"""The runtime with no tasks and no disk. Each operation runs until the whole tree is at rest."""

import contextlib
from collections.abc import Collection, Iterable
from unittest.mock import ANY

import attrs

from hocket_actors import Config, MailKind, Role, Settings, State, Status, Version, errors
from hocket_actors.config import Setup, least_recently_used
from hocket_actors.status import INTERRUPTED, NOT_FOUND, PENDING_INIT, RUNNING
from hocket_scenarios.model import operations as op
from hocket_scenarios.model.operations import Letter

ROOT = 0


@attrs.define
class Thread:
    id: str
    """It only orders siblings (G4)."""
    path: str
    parent: int | None
    role: str = "default"
    spawn_request: str | None = None
    open: bool = True
    lost: bool = False
    status: Status = PENDING_INIT
    turns: int = 0
    setup: Setup | None = None
    read: list[Letter] = attrs.Factory(list)
    unread: list[Letter] = attrs.Factory(list)
    requests: set[tuple[int | None, str]] = attrs.Factory(set)
    """Each sender and request id that it has been sent mail under. The user is None."""
    askers: tuple[int, ...] = ()
    """Those whose follow-ups its last turn read."""

    @property
    def tasks(self) -> list[str]:
        return [letter.text for letter in self.unread if letter.kind is MailKind.TASK]


@attrs.define
class Model:
    """The runtime with no tasks and no disk: each operation runs until all is at rest."""

    config: Config = attrs.field(factory=Config)
    threads: list[Thread] = attrs.Factory(lambda: [Thread("", "/root", None)])
    registry: dict[str, int] = attrs.Factory(lambda: {"/root": ROOT})
    residents: list[int] = attrs.Factory(list)
    """The loaded V2 agents, least recently used first. A registered V1 agent is always loaded."""
    queued: list[int] = attrs.Factory(list)
    """Those whose mail was found by a load, and who wait for room under `max_running`."""
    settings: Settings = attrs.Factory(lambda self: self.config.settings, takes_self=True)
    undecided: bool = attrs.field(default=False, eq=False)
    """An operation has set off a race, so the actors may rightly differ from here on."""

    def __attrs_post_init__(self) -> None:
        if self.config.victim_order is not least_recently_used:
            raise ValueError("the model has no victim_order")
        self.threads[ROOT].setup = self.threads[ROOT].setup or self._setup("default")

    def __deepcopy__(self, memo: object) -> "Model":
        """A search copies the model at every step, and most of it is frozen."""
        threads = [
            attrs.evolve(t, read=[*t.read], unread=[*t.unread], requests={*t.requests})
            for t in self.threads
        ]
        return Model(
            self.config,
            threads,
            {**self.registry},
            [*self.residents],
            [*self.queued],
            self.settings,
        )

    def apply(self, operation: op.Operation) -> object:
        """Returns the result, or the class of the error."""
        try:
            return self._apply(operation)
        except errors.AgentError as error:
            return type(error)
        finally:
            self._run_turns()

    def view(self) -> op.View:
        return op.View(
            tuple(
                op.ThreadView(t.path, t.open, self._status(n), t.turns, (*t.read,), (*t.unread,))
                for n, t in enumerate(self.threads)
                if not t.lost
            ),
            tuple(self.threads[number].path for number in self.residents),
        )

    def _apply(self, operation: op.Operation) -> object:
        caller = self._find(getattr(operation, "caller", "/root"))
        me = self.threads[caller]
        match operation:
            case op.Spawn(parent, name, task, role, request_id):
                self._spawn(self._find(parent), name, task, role, request_id)
            case op.Send(target, text, request_id):
                self._send(caller, target, MailKind.MESSAGE, text, request_id)
            case op.FollowUp(target, text, request_id):
                self._send(caller, target, MailKind.TASK, text, request_id)
            case op.Prompt(text, request_id):
                self._send(None, ROOT, MailKind.TASK, text, request_id)
            case op.GetStatus(target):
                return self._status(self.number_of(target))
            case op.Wait(targets):
                return self._wait(caller, targets)
            case op.WaitForMail():
                return bool(me.unread)
            case op.Interrupt(target):
                if self._find(target) in (ROOT, caller):
                    raise errors.InvalidRequest
                return self._interrupt(self._find(target))
            case op.Finish() if me.status == RUNNING:
                self._end_turn(caller, Status(State.COMPLETED, op.BLOCK))
            case op.NextStep() if me.status == RUNNING:
                mail = self._read(me, me.unread)
                return op.Stepped(me.turns, me.setup, mail)
            case op.Load(target):
                self._load(self._find(target))
            case op.Unload(target):
                return self._unload(self._find(target))
            case op.Close(target):
                self._close(target)
            case op.Resume(number):
                return self._resume(caller, number)
            case op.ReadMail(_, outside):
                return self._read_mail(caller, outside)
            case op.Inspect(target):
                return self._inspect(target)
            case op.ListAgents(prefix, cold):
                return [
                    (path, self._status(number), self.is_loaded(number))
                    for path, number in sorted(self.registry.items())
                    if f"{path}/".startswith(f"{prefix}/") and (cold or self.is_loaded(number))
                ]
            case op.Configure(settings):
                self.settings = settings
            case op.Refresh(target):
                thread = self.threads[self._find(target)]
                thread.setup = self._setup(thread.role)
            case op.Misuse(_, at_limit):
                raise errors.UnknownAgent if at_limit else errors.InvalidRequest
            case op.Restart(_, config, lose):
                return self._restart(config or self.config, lose)
        return None

    # Identity

    def number_of(self, target: op.Target) -> int | None:
        """None unless it is registered."""
        if isinstance(target, str):
            return self.registry.get(target)
        return target if target in self.registry.values() else None

    def _find(self, target: op.Target) -> int:
        if (number := self.number_of(target)) is None:
            raise errors.UnknownAgent
        return number

    def _status(self, number: int | None) -> Status:
        if number is None or number not in self.registry.values():
            return NOT_FOUND
        thread = self.threads[number]
        if thread.tasks and thread.status.is_final and not self.is_loaded(number):
            return PENDING_INIT
        return RUNNING if number in self.queued else thread.status

    def _setup(self, role: str) -> Setup:
        if role not in ("default", *self.settings.roles):
            raise errors.UnknownRole
        return Setup(self.settings.roles.get(role, Role()), self.settings.policy)

    def _children(self, parents: Collection[int]) -> list[int]:
        """By id."""
        found = [number for number, t in enumerate(self.threads) if t.parent in parents]
        return sorted(found, key=lambda number: self.threads[number].id)

    def _having_path(self, numbers: Iterable[int], path: str) -> list[int]:
        return [n for n in numbers if self.threads[n].path == path and not self.threads[n].lost]

    def _check_depth(self, depth: int) -> None:
        if self.config.version is Version.V1 and depth > self.config.max_depth:
            raise errors.DepthLimit

    def _depth(self, number: int) -> int:
        return self.threads[number].path.count("/") - 1

    def _check_room(self, path: str) -> None:
        if self.config.version is Version.V1 and len(self.registry) > self.config.max_registered:
            raise errors.RegisteredLimit
        if path in self.registry:
            raise errors.AlreadyRegistered

    def _check_namesakes(self, number: int, path: str, parent: int | None) -> None:
        """M6: an Open sibling keeps its path, registered or not."""
        siblings = self._having_path(self._children([] if parent is None else [parent]), path)
        if any(other != number and self.threads[other].open for other in siblings):
            raise errors.AlreadyRegistered

    def _spawn(self, parent: int, name: str, task: str, role: str, request_id: str | None) -> None:
        """F1: whatever can refuse comes before any change."""
        self._check_depth(self._depth(parent) + 1)
        number, above = len(self.threads), self.threads[parent].path
        path = f"{above}/{name}"
        holder = self.registry.get(path)
        if request_id and holder and self.threads[holder].spawn_request == request_id:
            return
        if role not in ("default", *self.settings.roles):
            raise errors.InvalidRequest
        self._check_room(path)
        self._check_namesakes(number, path, parent)
        self._admit(number)
        self._take_slot(number)
        child = Thread(f"~{number:09}", path, parent, role, request_id, setup=self._setup(role))
        child.unread.append(Letter(above, MailKind.TASK, task))
        self.threads.append(child)
        self.registry[path] = number

    def _close(self, target: op.Target) -> None:
        number = self.number_of(target)
        if number == ROOT:
            raise errors.InvalidRequest
        if number is None and isinstance(target, int) and target < len(self.threads):
            number = target
        if number is None and isinstance(target, str):
            number = next(iter(self._stored(target, only_open=True)), None)
        if number is not None:
            self.undecided |= bool(self.queued) and self.queued != [number]
            self.threads[number].open = False
            self._unregister(number)
        elif isinstance(target, int) or not self._stored(target, only_open=False):
            raise errors.UnknownAgent

    def _stored(self, path: str, *, only_open: bool) -> list[int]:
        above = path.rpartition("/")[0]
        parents = self._stored(above, only_open=only_open) if above else []
        if above in self.registry:
            parents.append(self.registry[above])
        found = self._having_path(self._children(parents), path)
        return [number for number in found if self.threads[number].open or not only_open]

    def _unregister(self, number: int) -> None:
        """With those below it, by their edges or by their paths."""
        thread = self.threads[number]
        if number in self.registry.values():
            self._interrupt(number)
            del self.registry[thread.path]
            self.residents = [other for other in self.residents if other != number]
            self.queued = [other for other in self.queued if other != number]
        by_path = thread.path not in self.registry and not thread.lost
        for path, other in list(self.registry.items()):
            below = by_path and path.startswith(f"{thread.path}/")
            if below or self.threads[other].parent == number:
                self._unregister(other)

    # Residency

    def _takes_slot(self, number: int) -> bool:
        return self.config.version is Version.V2 and number != ROOT

    def is_loaded(self, number: int) -> bool:
        """Of one that is registered."""
        return number in self.residents or not self._takes_slot(number)

    def _touch(self, number: int) -> None:
        if number in self.residents:
            self.residents.remove(number)
            self.residents.append(number)

    def _take_slot(self, number: int) -> None:
        if self._takes_slot(number):
            if len(self.residents) == self.config.capacity and not any(
                self._unload(victim) for victim in list(self.residents)
            ):
                raise errors.NoSlot(f"thread {number}", {})
            self.residents.append(number)

    def _start_session(self, number: int) -> None:
        setup = self._setup(self.threads[number].role)
        self._take_slot(number)
        self.threads[number].setup = setup

    def _load(self, number: int, *, then_use: bool = False) -> None:
        if not self.is_loaded(number):
            self._start_session(number)
            # The turn for the mail that the load found races the caller.
            self.undecided |= then_use and bool(self.threads[number].tasks)
        self._touch(number)

    def _unload(self, number: int) -> bool:
        """R3, R9. Returns whether the agent is cold now."""
        if not self._takes_slot(number):
            raise errors.InvalidRequest
        if number in self.residents:
            held = self.threads[number].unread and self.config.idle_mail == "blocks"
            if held or self._status(number) == RUNNING:
                return False
            self.residents.remove(number)
        return True

    # Mail

    def _send(
        self, sender: int | None, target: op.Target, kind: MailKind, text: str, request: str | None
    ) -> None:
        try:
            number = self._find(target)
            if kind is MailKind.TASK:
                if number == ROOT and sender is not None:
                    raise errors.InvalidRequest
                self._admit(number)
            if kind is MailKind.TASK or self.config.idle_mail == "blocks":
                self._load(number, then_use=True)
        except errors.AgentError:
            if any((sender, request) in self.threads[n].requests for n in self._ever(target)):
                return
            raise
        self._touch(number)
        thread = self.threads[number]
        if (sender, request) not in thread.requests:
            path = "user" if sender is None else self.threads[sender].path
            thread.unread.append(Letter(path, kind, text, sender))
        if request is not None:
            thread.requests.add((sender, request))

    def _ever(self, target: op.Target) -> list[int]:
        """Whom a retry may have meant."""
        if isinstance(target, int):
            return [target] if target < len(self.threads) else []
        if target in self.registry:
            return [self.registry[target]]
        return self._having_path(range(len(self.threads)), target)

    def _read(self, thread: Thread, letters: list[Letter]) -> tuple[Letter, ...]:
        taken = tuple(letters)
        thread.unread = [one for one in thread.unread if not any(one is each for each in taken)]
        thread.read += taken
        for letter in taken:
            if letter.kind is MailKind.TASK and letter.reply_to is not None:
                thread.askers += (letter.reply_to,)
        return taken

    def _read_mail(self, number: int, outside: bool) -> tuple[Letter, ...]:
        thread = self.threads[number]
        if thread.status != RUNNING or outside:
            self._load(number, then_use=True)
        if number in self.queued or (thread.status == RUNNING and outside):
            raise errors.InvalidRequest
        return self._read(thread, thread.unread)

    def _inspect(self, target: op.Target) -> object:
        number = self._find(target) if isinstance(target, str) else target
        if number >= len(self.threads) or self.threads[number].lost:
            raise errors.MissingRollout
        thread = self.threads[number]
        return tuple(thread.read), (*thread.unread,) if number in self.registry.values() else None

    def _wait(self, caller: int, targets: tuple[op.Target, ...]) -> dict[op.Target, Status]:
        """M1: the results that it returns count as read."""
        statuses = {target: self._status(self.number_of(target)) for target in targets}
        final = {target: status for target, status in statuses.items() if status.is_final}
        turns = {(n, self.threads[n].turns) for n in map(self.number_of, final) if n is not None}
        waiter = self.threads[caller]
        if self.is_loaded(caller):
            returned = [letter for letter in waiter.unread if letter.answers in turns]
            self.undecided |= bool(returned) and caller in self.queued
            self._read(waiter, returned)
        return final

    # Turns

    def _has_room_to_run(self, number: int) -> bool:
        running = {n for n in self.residents if self.threads[n].status == RUNNING}
        limit = self.config.max_running if self._takes_slot(number) else None
        return limit is None or number in running or len(running) < limit

    def _admit(self, number: int) -> None:
        if not self._has_room_to_run(number):
            raise errors.RunningLimit

    def _run_turns(self) -> None:
        due = [
            number
            for number in self.registry.values()
            if self.is_loaded(number) and self.threads[number].tasks
            if self._status(number) != RUNNING
        ]
        # One may or may not have the other's result as it starts.
        self.undecided |= len(due) > 1
        for number in [*due, *self.queued]:
            if self._has_room_to_run(number):
                self.queued = [other for other in self.queued if other != number]
                self._run_turn(number)
            elif number not in self.queued:
                self.queued.append(number)

    def _run_turn(self, number: int) -> None:
        thread = self.threads[number]
        task = thread.tasks[-1]
        thread.status, thread.turns, thread.askers = RUNNING, thread.turns + 1, ()
        self._read(thread, thread.unread)
        if task == op.FAIL:
            self._end_turn(number, Status(State.ERRORED, "RuntimeError: fail"))
        elif task == op.NUMBER:
            self._end_turn(number, Status(State.ERRORED, "InvalidRequest: expected text, not int"))
        elif task != op.BLOCK:
            answer = repr(thread.setup) if task == op.SETUP else task
            self._end_turn(number, Status(State.COMPLETED, answer))

    def _end_turn(self, number: int, status: Status) -> None:
        self.threads[number].status = status
        self._send_result(number)

    def _send_result(self, number: int) -> None:
        """M1, M2: to the parent and to those who asked, unless they have had it."""
        thread = self.threads[number]
        if thread.parent is None or not thread.status.is_final:
            return
        kind = MailKind.ERROR if thread.status.state is State.ERRORED else MailKind.RESULT
        turn = number, thread.turns
        for other in (self.threads[n] for n in {thread.parent, *thread.askers} - {number}):
            if all(letter.answers != turn for letter in other.read + other.unread):
                other.unread.append(Letter(thread.path, kind, thread.status.text or "", None, turn))

    def _interrupt(self, number: int) -> Status:
        before = self._status(number)
        if number in self.queued:
            self.queued.remove(number)
            self.queued.append(number)
        elif before == RUNNING:
            self.threads[number].status = INTERRUPTED
        return before

    # Resuming

    def _restart(self, config: Config, lose: int | None) -> op.Back:
        # A turn that the shutdown ends makes room for another.
        self.undecided |= bool(self.queued)
        self._unregister(ROOT)
        self.config = attrs.evolve(config, version=self.config.version)
        self.settings = config.settings
        if lose is not None:
            self.threads[lose].lost = True
        self.registry["/root"] = ROOT
        self._start_session(ROOT)
        return self.resume_below(ROOT)

    def _resume(self, caller: int, number: int) -> op.Back:
        self._check_depth(self._depth(caller) + 1)
        if number in self.registry.values():
            self._touch(number)
            return op.Back(self._status(number))
        if number >= len(self.threads) or self.threads[number].lost:
            raise errors.MissingRollout
        thread = self.threads[number]
        self._check_namesakes(number, thread.path, thread.parent)
        self._bring_back(number, load=True)
        thread.open = True
        return self.resume_below(number)

    def _bring_back(self, number: int, *, load: bool) -> None:
        thread = self.threads[number]
        if thread.lost:
            raise errors.MissingRollout
        self._send_result(number)
        self._check_depth(self._depth(number))
        self._check_room(thread.path)
        if load:
            self._start_session(number)
        self.registry[thread.path] = number

    def resume_below(self, top: int) -> op.Back:
        """T2 to T4: breadth-first over Open edges. One that fails hides its subtree."""
        v1 = self.config.version is Version.V1
        back, level = [top], [top]
        skipped: list[int] = []
        while level:
            groups = [[parent] for parent in level] if v1 else [level]
            level = []
            for number in (n for group in groups for n in self._children(group)):
                if self.threads[number].open:
                    self._touch(number)
                    with contextlib.suppress(errors.AgentError):
                        self._check_depth(self._depth(number))
                        if number not in self.registry.values():
                            self._bring_back(number, load=v1)
                    (level if number in self.registry.values() else skipped).append(number)
            back += level
        waiting = [n for n in back if self.threads[n].tasks and not self.is_loaded(n)]
        status = ANY if self.threads[top].tasks else self._status(top)
        return op.Back(status, tuple(back), tuple(skipped), tuple(waiting))
