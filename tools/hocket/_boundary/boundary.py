"""One search's folders and rules, and the child in which the kernel holds it to them."""

import faulthandler
import os
import re
import signal
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import ClassVar, Self, TypeVar

from hocket._boundary import inherited, output
from hocket._boundary.child import Crashed, Family, ask, in_child
from hocket._boundary.flags import DENIED, Flags
from hocket._boundary.handover import Handover
from hocket._boundary.inherited import Descriptors
from hocket._boundary.rules import Rules
from hocket._data.errors import Refused

T = TypeVar("T")

_STACK = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)


class Boundary:
    """Use as a context manager, which removes its folder."""

    around: ClassVar["Boundary | None"] = None  # The one that this process is the child of.
    denial_signal = DENIED

    def __init__(
        self, allowed: Iterable[str] = (), scratch: str | None = None, may_listen: bool = False
    ) -> None:
        """`scratch` is a folder that the search is given, empty, and that outlasts it."""
        try:
            self.folder = os.path.realpath(tempfile.mkdtemp(prefix="hocket-"))
        except OSError as error:
            raise Refused(f"A search needs a temporary folder: {error.strerror}.") from None
        self.temporary = os.path.join(self.folder, "tmp")
        self._emptied = [self.temporary, *filter(None, [scratch])]
        self.rules = Rules([self.folder, *self._emptied], allowed, may_listen)
        self.has_copies = False  # Whether runs use copies of what the caller has open.
        self.flags = Flags()
        self.touch()
        self.unconfined = "the search has no process of its own"  # Empty if the kernel enforces.
        self.descriptors = Descriptors((), self.rules, self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            _remove(self.folder)

    @property
    def touched(self) -> bool:
        """Whether a file was changed since `clear`."""
        return bool(self.flags[Flags.TOUCHED])

    def touch(self) -> None:
        self.flags[Flags.TOUCHED] = True

    def clear(self) -> None:
        """Empties the folders of a run. Only the kernel can tell that C code did not use them."""
        if self.flags[Flags.TOUCHED] or self.unconfined:
            for folder in self._emptied:
                if not _is_empty(folder):
                    ask(_renew, folder)  # There, no call waits for the supervisor.
            self.flags[Flags.TOUCHED] = False

    def paths_of_the_run(self) -> Iterator[str]:
        for root in self._emptied:
            for folder, folders, files in os.walk(root):
                yield from (os.path.join(folder, name) for name in (*folders, *files))

    @contextmanager
    def permitted(self, really: bool = True) -> Iterator[None]:
        """The kernel lets every call through."""
        before = self.flags[Flags.PERMITTED]
        self.flags[Flags.PERMITTED] = before or really
        try:
            yield
        finally:
            self.flags[Flags.PERMITTED] = before

    def in_child(self, work: Callable[[], T], streams: Iterable[int] | None = None) -> T:
        """`streams` are the descriptors of a caller that captures output by its own means."""
        self.rules.outputs = inherited.outputs(streams or ())
        descriptors, warnings = inherited.open_descriptors(), output.Warnings()

        def confined() -> T:
            Boundary.around = self
            assert Family.caller is not None
            own = {Family.caller.descriptor, *handover.descriptors}
            self.descriptors = Descriptors(set(descriptors) - own, self.rules, self.folder)
            self.has_copies = inherited.make_mappings_private(self.rules)
            signal.set_wakeup_fd(-1)
            self._keep_the_last_stack()
            warnings.forward()
            if streams is None:
                output.forward_streams()
            self.unconfined = handover.confine(self.descriptors.disarmed)
            return work()

        try:
            with closing(Handover(self.rules, self.flags)) as handover:
                return in_child(confined)
        except Crashed as crash:
            crash.stack = self._last_stack()
            raise

    def in_fork(self, work: Callable[[], T]) -> T:
        """In a child of the child, under the same filter."""

        def confined() -> T:
            self.flags[Flags.PERMITTED] = False
            return work()

        self.descriptors.rewind()
        try:
            with self.permitted():
                return in_child(confined)
        finally:
            self.touch()

    def _keep_the_last_stack(self) -> None:
        """And no core dump, which would be a file in the user's folder."""
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
        file = os.open(os.path.join(self.folder, "stack"), os.O_WRONLY | os.O_CREAT)
        faulthandler.enable(file, all_threads=False)

    def _last_stack(self) -> list[tuple[str, int]]:
        with suppress(OSError), open(os.path.join(self.folder, "stack"), errors="replace") as file:
            return [(name, int(line)) for name, line in _STACK.findall(file.read())]
        return []


def _is_empty(folder: str) -> bool:
    try:
        mode = os.lstat(folder).st_mode
        return stat.S_ISDIR(mode) and mode & 0o700 == 0o700 and not os.listdir(folder)
    except OSError:
        return False


def _renew(folder: str) -> None:
    try:
        with suppress(FileNotFoundError):
            _remove(folder, keep=True)
        os.makedirs(folder, 0o700, exist_ok=True)
    except OSError as error:
        raise Refused(f"{error.filename} cannot be emptied for a run: {error.strerror}.") from None


def _remove(root: str, keep: bool = False) -> None:
    """Follows no link. A run may have left folders that cannot be entered."""
    paths, folders = [root], []
    for path in paths:
        if not stat.S_ISDIR(mode := os.lstat(path).st_mode):
            os.unlink(path)
            continue
        if mode & 0o700 != 0o700:
            os.chmod(path, 0o700)
        folders.append(path)
        paths += [os.path.join(path, name) for name in os.listdir(path)]
    for folder in reversed(folders[keep:]):
        os.rmdir(folder)
