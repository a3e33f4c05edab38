"""Does some work in a forked child, which may ask its caller for what it must not do itself."""

import _socket
import _thread
import gc
import io
import logging
import os
import pickle
import select
import signal
import struct
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from os import _exit, getpid, getppid, kill, read, waitpid, write
from typing import Any, Generic, NoReturn, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from hocket._boundary import ctrl_c, measurements
from hocket._boundary.copies import dumps
from hocket._cpython import libc
from hocket._data.errors import Refused

T = TypeVar("T")
P = ParamSpec("P")

CAN_FORK = hasattr(os, "fork") and sys.platform != "emscripten"

_LENGTH = struct.Struct("Q")
_PR_SET_PDEATHSIG = 1
_MOST_PASSED_ON = 2  # Then the child is beyond the reach of signals, and is killed.
_MILLISECONDS_BETWEEN_LOOKS = 250


class Crashed(Refused):
    """The child ended with no answer. The message is its signal or its exit code."""

    stack: Sequence[tuple[str, int]] = ()  # Each file and line, inside out.


class Channel:
    """By bare descriptors, as a search takes over Python's sockets."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        os.set_blocking(descriptor, True)  # Whatever the default timeout of sockets is.

    def send(self, message: bytes) -> None:
        left = memoryview(_LENGTH.pack(len(message)) + message)
        while left:
            left = left[write(self.descriptor, left) :]

    def receive(self) -> Any:
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        return pickle.loads(self._read(length))

    def _read(self, length: int) -> bytearray:
        received = bytearray()
        while len(received) < length:
            try:
                received += (more := read(self.descriptor, min(length - len(received), 2**20)))
            except ConnectionError:
                raise EOFError from None
            if not more:
                raise EOFError
        return received


class Family:
    caller: Channel | None = None  # Set in a child, and shared by its own children.


class Child(ExitStack):
    """As its parent sees it. Leaving this ends it, and all that was lent to it."""

    attended: "dict[int, Child]" = {}  # noqa: RUF012  By thread.

    def __init__(self, pid: int, channel: Channel) -> None:
        super().__init__()
        self.pid, self.channel = pid, channel
        self.status: int | None = None
        self._poll = select.poll()
        self._listeners: dict[int, Callable[[], object]] = {}
        self._passed_on = 0
        self.callback(os.close, channel.descriptor)
        self.callback(self._end)

    def listen(self, descriptor: int, on_ready: Callable[[], object]) -> None:
        """Takes over the descriptor."""
        self.callback(os.close, descriptor)
        self._poll.register(descriptor, select.POLLIN)
        self._listeners[descriptor] = on_ready

    def pass_on_ctrl_c(self, usual: ctrl_c.Handler) -> None:
        try:
            usual(signal.SIGINT, None)
        except KeyboardInterrupt:
            self._passed_on += 1
            if self._passed_on > _MOST_PASSED_ON:
                raise
            kill(self.pid, ctrl_c.PASSED_ON)

    def answer(self) -> Any:
        self._poll.register(self.channel.descriptor, select.POLLIN)
        while True:
            # With a limit, since a signal may come to another thread.
            for descriptor, events in self._poll.poll(_MILLISECONDS_BETWEEN_LOOKS):
                if descriptor != self.channel.descriptor:
                    is_ready = events & select.POLLIN
                    self._listeners[descriptor]() if is_ready else self._poll.unregister(descriptor)
                    continue
                try:
                    function, arguments = self.channel.receive()
                except EOFError:
                    raise self._crash() from None
                if function is None:
                    return self._conclude(*arguments)
                self._serve(function, arguments)

    def _serve(self, function: Callable[..., object], arguments: tuple[object, ...]) -> None:
        try:
            reply = dumps((function(*arguments), None))
        except (Exception, KeyboardInterrupt) as error:
            if isinstance(error, KeyboardInterrupt) and self._passed_on > _MOST_PASSED_ON:
                raise
            reply = dumps((None, error))
        with suppress(ConnectionError):  # The next look shows that it has died.
            self.channel.send(reply)

    def _conclude(self, value: object, error: BaseException | None, heard: int, lines: Any) -> Any:
        measurements.add(lines)
        if self._passed_on > heard:  # It came too late for the child.
            raise KeyboardInterrupt
        if error is not None:
            raise error
        return value

    def _crash(self) -> BaseException:
        self._end()
        if self._passed_on:
            return KeyboardInterrupt()
        code = os.waitstatus_to_exitcode(self.status or 0)
        return Crashed(signal.strsignal(-code) if code < 0 else f"exit code {code}")

    def _end(self) -> None:
        if self.status is None:
            with suppress(ProcessLookupError, ChildProcessError):  # The caller may reap them all.
                kill(self.pid, signal.SIGKILL)
                self.status = waitpid(self.pid, 0)[1]
            self.status = self.status or 0


def in_child(work: Callable[[], T]) -> T:
    """Returns or raises a copy of what `work` does. Nothing else of it reaches this process."""
    streams = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    _flush(streams)
    near, far = (Channel(end.detach()) for end in _socket.socketpair())
    parent, is_first, collecting = getpid(), Family.caller is None, gc.isenabled()
    with ExitStack() as stack:
        gc.disable()  # The child must not finalise this process's garbage.
        # What a handler raises inside a library's hook for forks would be lost.
        held = (signal.SIGINT, ctrl_c.PASSED_ON, *ctrl_c.ENDING)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, held)
        try:
            if not (pid := fork()):
                _be_the_child(work, parent, near, far, streams, mask, collecting)
            child = stack.enter_context(Child(pid, near))
            if is_first:
                stack.enter_context(ctrl_c.handling_ctrl_c(child.pass_on_ctrl_c))
                Child.attended[thread := _thread.get_ident()] = child
                stack.callback(Child.attended.pop, thread, None)
        except OSError as error:
            os.close(near.descriptor)
            raise Refused(f"The search's process could not be started: {error.strerror}.") from None
        finally:
            os.close(far.descriptor)
            if collecting:
                gc.enable()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        answer: T = child.answer()
    return answer


def fork() -> int:
    if sys.version_info < (3, 12):
        return os.fork()
    # Python warns of other threads, whose locks stay held. A run that needs one is refused.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return os.fork()


def _be_the_child(
    work: Callable[[], object],
    parent: int,
    near: Channel,
    far: Channel,
    streams: tuple[Any, ...],
    mask: set[Any],
    collecting: bool,
) -> NoReturn:
    try:
        gc.freeze()
        if collecting:
            gc.enable()
        end_with(parent)
        os.close(near.descriptor)
        if Family.caller is None:
            Family.caller = far
            ctrl_c.listen_in_the_child()
            _unlock([*streams, *(vars(it).get("stream") for it in log_handlers())])
        measurements.forget()
        value = error = None
        try:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            value = work()
        except BaseException as raised:
            error = raised
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(ctrl_c.PASSED_ON, signal.SIG_IGN)
        _flush(streams)
        try:
            message = dumps((None, (value, error, ctrl_c.Counts.heard, measurements.taken())))
        except Exception as problem:
            message = dumps((None, (None, problem, ctrl_c.Counts.heard, None)))
        far.send(message)
    except BaseException:
        traceback.print_exc()
        _exit(os.EX_SOFTWARE)
    finally:
        _exit(0)


def end_with(parent: int) -> None:
    """Has the kernel kill this process when the thread that started it ends."""
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if getppid() != parent:
        _exit(1)


def log_handlers() -> list[logging.Handler]:
    return [it for reference in vars(logging)["_handlerList"] if (it := reference()) is not None]


def _unlock(streams: list[Any]) -> None:
    """Another thread may have been writing as this one forked. Its lock would be held for good."""
    for stream in streams:
        with suppress(ValueError):  # It is closed.
            if isinstance(stream, io.TextIOWrapper) and type(stream.buffer) is io.BufferedWriter:
                io.BufferedWriter.__init__(stream.buffer, stream.buffer.raw)


def _flush(streams: tuple[Any, ...]) -> None:
    for stream in streams:
        with suppress(Exception):
            stream.flush()
    libc.flush()


def ask(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Has the caller's process call a function, with copies of the arguments."""
    if (caller := Family.caller) is None:
        return function(*args, **kwargs)
    assert not kwargs
    with ctrl_c.deferring_ctrl_c(patience=_MOST_PASSED_ON):
        caller.send(dumps((function, args)))
        try:
            value, error = caller.receive()
        except EOFError:
            _exit(1)
    if error is not None:
        raise error
    answer: T = value
    return answer


def attended() -> Child:
    """The child whose request this thread is serving."""
    return Child.attended[_thread.get_ident()]


def when_the_child_ends(callback: Callable[[], object]) -> None:
    if (child := Child.attended.get(_thread.get_ident())) is not None:
        child.callback(callback)


class Service(Generic[P, T]):
    """Any callable of the caller's, which is called there. Make it before the child."""

    def __init__(self, function: Callable[P, T]) -> None:
        self.function = function
        _services[id(self)] = self

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        answer: T = ask(_call_service, id(self), args)
        return answer


_services: "WeakValueDictionary[int, Service[Any, Any]]" = WeakValueDictionary()


def _call_service(key: int, arguments: tuple[object, ...]) -> Any:
    return _services[key].function(*arguments)
