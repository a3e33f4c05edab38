"""The runtime with no tasks and no disk. Each operation runs until the whole tree is at rest."""

import contextlib

import attrs

from hocket_actors import Config, MailKind, State, Status, Version, errors
from hocket_actors.config import least_recently_used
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
    open: bool = True
    status: Status = PENDING_INIT
    read: list[Letter] = attrs.Factory(list)
    unread: list[Letter] = attrs.Factory(list)
    request_ids: set[str] = attrs.Factory(set)


@attrs.define
class Model:
    config: Config = attrs.field(factory=Config)
    threads: list[Thread] = attrs.Factory(lambda: [Thread("", "/root", None)])
    registry: dict[str, int] = attrs.Factory(lambda: {"/root": ROOT})
    residents: list[int] = attrs.Factory(list)
    """The loaded V2 agents, least recently used first. A registered V1 agent is always loaded."""

    def __attrs_post_init__(self) -> None:
        if self.config.max_running or self.config.victim_order is not least_recently_used:
            raise ValueError("the model has no max_running and no victim_order")

    def __deepcopy__(self, memo: object) -> "Model":
        """A search copies the model at every step, and most of it is frozen."""
        threads = [
            attrs.evolve(t, read=[*t.read], unread=[*t.unread], request_ids={*t.request_ids})
            for t in self.threads
        ]
        return Model(self.config, threads, {**self.registry}, [*self.residents])

    def apply(self, operation: op.Operation) -> object:
        """Returns the result, or the class of the error."""
        try:
            return self._apply(operation)
        except errors.AgentError as error:
            return type(error)
        finally:
            for number in self.registry.values():
                self._run_turn(number)

    def view(self) -> op.View:
        return op.View(
            tuple(
                op.view_thread(t.path, t.open, self._status(number), t.read, t.unread)
                for number, t in enumerate(self.threads)
            ),
            tuple(self.threads[number].path for number in self.residents),
        )

    def _apply(self, operation: op.Operation) -> object:
        match operation:
            case op.Spawn(parent, name, task):
                self._spawn(self._find(parent), name, task)
            case op.Send(target, text, request_id):
                self._send(self._find(target), MailKind.MESSAGE, text, request_id)
            case op.FollowUp(target, text, request_id):
                self._send(self._find_child(target), MailKind.TASK, text, request_id)
            case op.GetStatus(target):
                return self._status(self.registry[target]) if target in self.registry else NOT_FOUND
            case op.Interrupt(target):
                return self._interrupt(self._find_child(target))
            case op.Load(target):
                self._load(self._find(target))
            case op.Unload(target):
                return self._unload(self._find(target))
            case op.Close(target):
                self.threads[number := self._find_child(target)].open = False
                self._unregister(number)
            case op.Resume(number):
                self._resume(number)
            case op.ReadMail():
                return op.by_sender(self._read_mail(self.threads[ROOT]))
            case op.Restart():
                for number in range(1, len(self.threads)):
                    self._unregister(number)
                self._resume_below(ROOT)
        return None

    # Identity

    def _find(self, path: str) -> int:
        if path not in self.registry:
            raise errors.UnknownAgent
        return self.registry[path]

    def _find_child(self, path: str) -> int:
        if path == "/root":
            raise errors.InvalidRequest
        return self._find(path)

    def _status(self, number: int) -> Status:
        return self.threads[number].status if number in self.registry.values() else NOT_FOUND

    def _children(self, parent: int) -> list[int]:
        return [number for number, thread in enumerate(self.threads) if thread.parent == parent]

    def _check_count(self) -> None:
        if self.config.version is Version.V1 and len(self.registry) > self.config.max_registered:
            raise errors.RegisteredLimit

    def _check_path(self, number: int, path: str, parent: int | None) -> None:
        """M6: an Open sibling keeps its path, registered or not."""
        for other, thread in enumerate(self.threads):
            if other != number and thread.open and (thread.path, thread.parent) == (path, parent):
                raise errors.AlreadyRegistered

    def _register(self, number: int, path: str, *, load: bool) -> None:
        """F1: whatever can refuse comes before any change."""
        self._check_count()
        if path in self.registry:
            raise errors.AlreadyRegistered
        if load:
            self._load(number)
        self.registry[path] = number

    def _unregister(self, number: int) -> None:
        if number in self.registry.values():
            self._interrupt(number)
            del self.registry[self.threads[number].path]
            self.residents = [resident for resident in self.residents if resident != number]
            for child in self._children(number):
                self._unregister(child)

    def _check_depth(self, parent: int) -> None:
        depth = self.threads[parent].path.count("/") - 1
        if self.config.version is Version.V1 and depth + 1 > self.config.max_depth:
            raise errors.DepthLimit

    def _spawn(self, parent: int, name: str, task: str) -> None:
        self._check_depth(parent)
        number, above = len(self.threads), self.threads[parent].path
        self._check_count()
        self._check_path(number, f"{above}/{name}", parent)
        self._register(number, f"{above}/{name}", load=True)
        first = Letter(above, MailKind.TASK, task)
        self.threads.append(Thread(f"{number:09}", f"{above}/{name}", parent, unread=[first]))

    # Residency

    def _takes_slot(self, number: int) -> bool:
        return self.config.version is Version.V2 and number != ROOT

    def _touch(self, number: int) -> None:
        if number in self.residents:
            self.residents.remove(number)
            self.residents.append(number)

    def _load(self, number: int) -> None:
        if self._takes_slot(number) and number not in self.residents:
            if len(self.residents) == self.config.capacity and not any(
                self._unload(victim) for victim in list(self.residents)
            ):
                raise errors.NoSlot(f"thread {number}", {})
            self.residents.append(number)
        self._touch(number)

    def _unload(self, number: int) -> bool:
        """R3, R9. Returns whether the agent is cold now."""
        if not self._takes_slot(number):
            raise errors.InvalidRequest
        if number in self.residents:
            thread = self.threads[number]
            if thread.status == RUNNING or (thread.unread and self.config.idle_mail == "blocks"):
                return False
            self.residents.remove(number)
        return True

    # Mail and turns

    def _send(self, number: int, kind: MailKind, text: str, request_id: str | None) -> None:
        if kind is MailKind.TASK or self.config.idle_mail == "blocks":
            self._load(number)
        self._touch(number)
        thread = self.threads[number]
        if request_id not in thread.request_ids:
            thread.unread.append(Letter("/root", kind, text))
        if request_id is not None:
            thread.request_ids.add(request_id)

    def _read_mail(self, thread: Thread) -> list[Letter]:
        mail, thread.unread = thread.unread, []
        thread.read += mail
        return mail

    def _run_turn(self, number: int) -> None:
        thread = self.threads[number]
        tasks = [letter.text for letter in thread.unread if letter.kind is MailKind.TASK]
        cold = self._takes_slot(number) and number not in self.residents
        if cold or not tasks or thread.status == RUNNING or thread.parent is None:
            return
        self._read_mail(thread)
        if tasks[-1] == op.BLOCK:
            thread.status = RUNNING
            return
        if tasks[-1] == op.FAIL:
            state, kind, text = State.ERRORED, MailKind.ERROR, "RuntimeError: fail"
        else:
            state, kind, text = State.COMPLETED, MailKind.RESULT, tasks[-1]
        thread.status = Status(state, text)
        self.threads[thread.parent].unread.append(Letter(thread.path, kind, text))

    def _interrupt(self, number: int) -> Status:
        before = self.threads[number].status
        if before == RUNNING:
            self.threads[number].status = INTERRUPTED
        return before

    # Resuming

    def _resume(self, number: int) -> None:
        self._check_depth(ROOT)
        if number >= len(self.threads):
            raise errors.MissingRollout
        if number in self.registry.values():
            self._touch(number)
            return
        thread = self.threads[number]
        self._check_path(number, thread.path, thread.parent)
        self._register(number, thread.path, load=True)
        thread.open = True
        self._resume_below(number)

    def _resume_below(self, top: int) -> None:
        """T2 to T4: breadth-first over Open edges. Under V1, a failure hides its subtree."""
        v1 = self.config.version is Version.V1
        level = [top]
        while level:
            level = [child for parent in level for child in self._by_id(self._children(parent))]
            level = [n for n in (level if v1 else self._by_id(level)) if self.threads[n].open]
            for number in level:
                self._touch(number)
                if number not in self.registry.values():
                    with contextlib.suppress(errors.RegisteredLimit, errors.AlreadyRegistered):
                        self._register(number, self.threads[number].path, load=False)
            if v1:
                level = [number for number in level if number in self.registry.values()]

    def _by_id(self, numbers: list[int]) -> list[int]:
        return sorted(numbers, key=lambda number: self.threads[number].id)
