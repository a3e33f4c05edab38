"""What a run leaves with pytest and in its temporary folders."""

import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from _pytest.pathlib import rm_rf

from hocket._core import Patches

_MOST_BYTES_READ = 2**20  # A larger file counts as changed once it has been written to.


class Leftovers:
    """Cleared before each run, so that the files and output of the last one remain to be seen."""

    def __init__(
        self, item: pytest.Item, kept: Mapping[str, object], tmp_path: Path | None, patches: Patches
    ) -> None:
        self._item = item
        self._properties = len(item.user_properties)
        self._captures = [it for it in kept.values() if isinstance(it, pytest.CaptureFixture)]
        self.tmp_path = tmp_path
        self._unnumbered: list[Path] = []
        for factory in kept.values():
            if isinstance(factory, pytest.TempPathFactory):
                patches.replace(factory, "mktemp", partial(self._mktemp, factory.mktemp))
        self._shared = {
            name: (path, _contents(path))
            for name, value in kept.items()
            if isinstance(value, os.PathLike) and (path := Path(value)) != tmp_path
            if _is_temporary(path, item.config)
        }

    def clear(self) -> None:
        del self._item.user_properties[self._properties :]
        for capture in self._captures:
            capture.readouterr()
        while self._unnumbered:
            rm_rf(self._unnumbered.pop())
        if self.tmp_path is not None and not _is_empty(self.tmp_path):
            with suppress(FileNotFoundError):
                self.tmp_path.chmod(0o700)
                rm_rf(self.tmp_path)
            self.tmp_path.mkdir(0o700)

    def changed_file(self) -> str:
        """A change through a file that a wider-scoped fixture holds open has not been undone."""
        for name, (path, before) in self._shared.items():
            if changed := before.items() ^ _contents(path).items():
                return (
                    f"The test changes {min(changed)[0]}, which the fixture {name} shares between "
                    "runs, so each run began differently. Give that fixture function scope."
                )
        return ""

    def _mktemp(self, mktemp: Any, basename: str, numbered: bool = True) -> Path:
        made: Path = mktemp(basename, numbered)
        if not numbered:
            self._unnumbered.append(made)
        return made


def _is_empty(folder: Path) -> bool:
    try:
        return not os.listdir(folder) and os.access(folder, os.W_OK)
    except OSError:
        return False


def _is_temporary(path: Path, config: Any) -> bool:
    factory = getattr(config, "_tmp_path_factory", None)
    base = factory and factory._basetemp
    return base is not None and base in path.parents


def _contents(root: Path) -> dict[Path, tuple[int, int]]:
    return dict(_fingerprints(root))


def _fingerprints(root: Path) -> Iterator[tuple[Path, tuple[int, int]]]:
    for path in (root, *root.rglob("*")):
        with suppress(OSError):
            status = path.lstat()
            if path.is_symlink() or not path.is_file():
                yield path, (-1, 0)
            elif status.st_size > _MOST_BYTES_READ:
                yield path, (status.st_size, status.st_mtime_ns)
            else:
                yield path, (status.st_size, zlib.crc32(path.read_bytes()))
