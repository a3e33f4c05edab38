"""Locks and simple queues, of which all else in `threading`, `queue` and `concurrent` is built.

The real object keeps the state, so one that is older than the run works too. Only the waiting is
taken over: a thread that would block parks instead, and tries again once it could succeed.
"""

import _thread
import threading
from queue import Empty, SimpleQueue
from types import FrameType
from typing import Any

from hocket._cpython import private
from hocket._cpython.frames import getframe
from hocket._engine import (
    WHOLE,
    Function,
    Part,
    Patches,
    Races,
    Run,
    Strand,
    active,
    frames_of_step,
    is_atomic,
    is_importing,
    offer_switch,
    whose,
)
from hocket._world.outsiders import Outsiders
from hocket._world.thread_kinds import touch
from hocket._world.threads import controlled, refuse_outsider, wait_until

_RLock: Any = _thread.RLock
_ACQUIRE: dict[type, Function] = {kind: kind.acquire for kind in (_thread.LockType, _RLock)}
_RELEASE_RLOCK, _LOCKED, _EMPTY = _RLock.release, _thread.LockType.locked, SimpleQueue.empty
_SIZE = SimpleQueue.qsize
# Inside these a condition's lock is held, or it has just been, so a switch would add nothing.
_WITHIN_A_CONDITION = {
    getattr(threading.Condition, name).__code__
    for name in ("wait", "notify", "_is_owned", "_release_save", "_acquire_restore")
}
BUILT_ON_LOCKS = ("threading", "queue", "concurrent.futures._base")
_PASSED_OVER = (*BUILT_ON_LOCKS, "concurrent.futures.thread", "contextlib")


class Locks(Part):
    holders: dict[object, Strand] | None = None

    def install(self, patches: Patches) -> None:
        for kind in _ACQUIRE:
            patches.wrap(kind, "acquire", _acquiring)
            patches.replace(kind, "__enter__", vars(kind)["acquire"])
            for name in ("release", "__exit__"):
                patches.wrap(kind, name, _releasing)
        patches.wrap(_thread.LockType, "locked", _inspecting)
        patches.wrap(_RLock, "_acquire_restore", _restoring)
        for name in ("put", "put_nowait"):
            patches.wrap(SimpleQueue, name, _putting)
        patches.wrap(SimpleQueue, "get", _getting)
        patches.wrap(SimpleQueue, "get_nowait", _getting_at_once)
        for name in ("empty", "qsize"):
            patches.wrap(SimpleQueue, name, _inspecting)
        patches.wrap(_RLock, "_release_save", _saving)
        for kind in (*_ACQUIRE, SimpleQueue):
            patches.wrap(kind, "__init__", _naming)
        patches.redirect(_thread.allocate_lock, _allocating)
        for name, late in _LATE_BOUND.items():
            patches.replace(threading.Condition, name, late)


def _late_bound(name: str) -> property:
    """A condition keeps its lock's methods, which may be from before they were taken over."""
    own = vars(threading.Condition).get(name)

    def get(condition: Any) -> Any:
        method = getattr(private.lock_of(condition), name, None)
        return method or own.__get__(condition)  # type: ignore[union-attr]

    return property(get, lambda condition, method: vars(condition).update({name: method}))


_LATE_BOUND = {
    name: _late_bound(name) for name in ("acquire", "release", "_acquire_restore", "_release_save")
}


def _holders(run: Run) -> dict[object, Strand]:
    if PART.holders is None:
        PART.holders = {}
        run.defer(lambda: setattr(PART, "holders", None))
    return PART.holders


def _synchronise(run: Run, caller: FrameType) -> None:
    if not run.threads or caller.f_code in _WITHIN_A_CONDITION or _is_harmless(caller):
        return
    if not (run.pools_are_atomic and is_within_a_pool(caller)):
        offer_switch(run, is_ruled=True)


def _watching(run: Run) -> Races | None:
    return run.races if run.races is not None and run.races.is_on else None


def _use(run: Run, primitive: object, writes: bool) -> None:
    if (races := _watching(run)) is None:
        run.act_globally()
    else:
        (races.writes if writes else races.reads).add(races.of(primitive).name)


def _pass(run: Run, lock: object, caller: FrameType, takes: bool) -> None:
    """A lock orders its holders only if the search tries their other orders too."""
    if (races := _watching(run)) is None or is_atomic(caller):
        return
    actor, known = races.actor(active.thread), races.of(lock)
    known.is_unordered |= (is_harmless := _is_harmless(caller))
    if known.is_unordered:
        races.use_an_unordered_lock()
    if is_harmless:
        return
    races.writes.add(known.name)
    if takes and known.clocks:
        actor.acquire(known.clocks.pop())
    races.record(actor, [(lock, WHOLE, True)])  # It races with a look that does not wait.
    if not takes:
        known.clocks.append(actor.release())


def _name(primitive: object, caller: FrameType) -> None:
    if (run := active.run) is not None and run.races is not None and not _is_harmless(caller):
        run.races.made(primitive, f"{caller.f_code.co_qualname} {caller.f_lineno}")


def _naming(_: Function) -> Function:
    def initialise(primitive: object, *_: object, **__: object) -> None:
        _name(primitive, getframe(1))

    return initialise


def _allocating(original: Function) -> Function:
    def allocate_lock() -> object:
        _name(lock := original(), getframe(1))
        return lock

    return allocate_lock


def is_within_a_pool(caller: FrameType) -> bool:
    """Whether it is how asyncio hands over a job, or a pool's thread deals with one."""
    is_in_a_pool = False
    for frame in frames_of_step(caller):
        module = frame.f_globals.get("__name__", "")
        is_in_a_pool |= module.startswith("concurrent.futures")
        is_machinery = module in _PASSED_OVER or module.startswith("asyncio.")
        if not (is_machinery or whose(frame.f_globals).owner == "hocket"):
            return False
        if is_in_a_pool and (module.startswith("asyncio.") or frame.f_code.co_name == "_worker"):
            return True
    return False


def _tell(run: Run, kind: Any, primitive: object, caller: FrameType) -> None:
    if run.observer is not None and not _is_harmless(caller):
        run.observer.synchronised(kind, primitive)


def _is_harmless(caller: FrameType) -> bool:
    """Whether it is the standard library's own locking, such as that of a logger or an import."""
    while caller.f_globals.get("__name__") in _PASSED_OVER and caller.f_back:
        caller = caller.f_back
    origin = whose(caller.f_globals)
    return origin.owner == "python" or origin.atomic


def _check_for_outsiders(run: Run, primitive: object, caller: FrameType) -> None:
    if (thread := Outsiders.current.using(primitive)) is not None and not (
        _is_harmless(caller) or is_importing()
    ):
        refuse_outsider(run, thread)


def _is_free(lock: Any) -> bool:
    """Asked on any thread, for one that does not hold the lock."""
    if not isinstance(lock, _RLock):
        return not _LOCKED(lock)
    if private.is_owned(lock) or not _ACQUIRE[_RLock](lock, False):
        return False
    _RELEASE_RLOCK(lock)
    return True


def _wait_for(run: Run, lock: Any, timeout: float | None, caller: FrameType) -> bool:
    holders = _holders(run)
    if caller.f_code in _WITHIN_A_CONDITION and holders.get(lock) is run.strands.current:
        _check_for_outsiders(run, caller.f_locals["self"], caller)
        return wait_until(lambda: _is_free(lock), timeout, lock, is_ruled=True)  # To be notified.
    if lock not in holders:
        _check_for_outsiders(run, lock, caller)
    return wait_until(lambda: _is_free(lock), timeout, lock, lambda: holders.get(lock), True)


def _acquiring(original: Function) -> Function:
    def acquire(lock: Any, blocking: bool = True, timeout: float = -1) -> bool:
        valid = timeout == -1 or (blocking and 0 <= timeout <= _thread.TIMEOUT_MAX)
        if (run := controlled()) is None or not valid:
            return bool(original(lock, blocking, timeout))
        caller, holders = getframe(1), _holders(run)
        _synchronise(run, caller)
        if run.races is not None and (not blocking or timeout >= 0):
            touch(run, "", (lock, WHOLE, False))
        if not original(lock, False):
            if (races := _watching(run)) and (races.of(lock).is_unordered or _is_harmless(caller)):
                races.use_an_unordered_lock(had_to_wait=lock in holders)
            if blocking and lock not in holders and _is_harmless(caller):
                return bool(original(lock, True, timeout))  # Some other thread has it for a moment.
            if not (blocking and _wait_for(run, lock, None if timeout < 0 else timeout, caller)):
                _use(run, lock, writes=False)
                if blocking and timeout and run.control.model.version >= 4:
                    offer_switch(run, is_ruled=True)  # What it waited for may come just too late.
                return False
            original(lock, False)
        holders[lock] = run.strands.current
        if run.races is not None:
            _pass(run, lock, caller, takes=True)
        _tell(run, "acquire", lock, caller)
        return True

    return acquire


def _releasing(original: Function) -> Function:
    def release(lock: Any, *error: object) -> None:
        if (run := controlled()) is None:
            original(lock, *error)
            return
        caller, holders = getframe(1), _holders(run)
        if lock not in holders:
            _check_for_outsiders(run, lock, caller)
        original(lock, *error)
        if not (isinstance(lock, _RLock) and private.is_owned(lock)):
            holders.pop(lock, None)
        if run.races is not None:
            _pass(run, lock, caller, takes=False)
        _tell(run, "release", lock, caller)
        _synchronise(run, caller)

    return release


def _restoring(original: Function) -> Function:
    def acquire_restore(lock: Any, state: object) -> None:
        if (run := controlled()) is not None:
            holders = _holders(run)
            wait_until(lambda: _is_free(lock), None, lock, lambda: holders.get(lock), True)
            holders[lock] = run.strands.current
            _pass(run, lock, getframe(1), takes=True)
        original(lock, state)

    return acquire_restore


def _saving(original: Function) -> Function:
    def release_save(lock: Any) -> Any:
        if (run := controlled()) is not None:
            _pass(run, lock, getframe(1), takes=False)
        return original(lock)

    return release_save


def _inspecting(original: Function) -> Function:
    def inspect(primitive: object) -> Any:
        if (run := controlled()) is not None:
            _synchronise(run, getframe(1))
            _use(run, primitive, writes=False)
            touch(run, "", (primitive, WHOLE, False))
        return original(primitive)

    return inspect


def _putting(original: Function) -> Function:
    def put(queue: object, *args: object, **kwargs: object) -> None:
        if (run := controlled()) is None:
            original(queue, *args, **kwargs)
            return
        caller = getframe(1)
        _check_for_outsiders(run, queue, caller)
        _synchronise(run, caller)
        original(queue, *args, **kwargs)
        _use(run, queue, writes=True)
        if (races := _watching(run)) is not None:
            races.of(queue).clocks.append(races.actor(active.thread).release())
        _synchronise(run, caller)

    return put


def _getting(original: Function) -> Function:
    def get(queue: Any, block: bool = True, timeout: float | None = None) -> Any:
        if (run := controlled()) is None or not 0 <= (timeout or 0) <= _thread.TIMEOUT_MAX:
            return original(queue, block, timeout)
        caller = getframe(1)
        _check_for_outsiders(run, queue, caller)
        if not (block and _EMPTY(queue)) or (run.threads and run.threads.has_fixed_steps):
            _synchronise(run, caller)
        if block and not wait_until(lambda: not _EMPTY(queue), timeout, queue, is_ruled=True):
            _use(run, queue, writes=False)
            raise Empty
        _take_from(run, queue)
        return original(queue, False)

    return get


def _getting_at_once(original: Function) -> Function:
    def get_nowait(queue: Any) -> Any:
        if (run := controlled()) is not None:
            _synchronise(run, getframe(1))
            _take_from(run, queue)
        return original(queue)

    return get_nowait


def _take_from(run: Run, queue: Any) -> None:
    _use(run, queue, writes=not _EMPTY(queue))
    # The first items may have been put before any thread was started.
    if (races := _watching(run)) and 0 < _SIZE(queue) <= len(puts := races.of(queue).clocks):
        races.actor(active.thread).acquire(puts.popleft())


PART = Locks()
