"""What earlier sessions have learnt of each test. It is kept in pytest's cache, and may be lost."""

import hashlib
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pytest

_OF_A_NEW_TEST, _OF_AN_EXHAUSTED_ONE, _OF_AN_ENDLESS_ONE = 4.0, 0.5, 2.0  # Weights.


class Record(NamedTuple):
    files: dict[str, str]  # The digest of each of the project's that the test leads to.
    runs: int  # Since they last changed.
    unseen: float  # The share of further runs that would be new.
    has_failed: bool
    seed: int


class Memory:
    def __init__(self, config: pytest.Config) -> None:
        self._cache: Any = getattr(config, "cache", None)
        self._root, self._digest = config.rootpath, cache(self._digest_of)

    def weight(self, test: str) -> float:
        """Of its share of a budget."""
        record = self._recall(test)
        if record is None or record.has_failed or self._has_changed(record):
            return _OF_A_NEW_TEST
        return _OF_AN_EXHAUSTED_ONE + record.unseen * (_OF_AN_ENDLESS_ONE - _OF_AN_EXHAUSTED_ONE)

    def remember(
        self, test: str, files: Iterable[str], runs: int, unseen: float, failed: bool, seed: int
    ) -> int:
        """Returns the runs that this code has had in all."""
        if (old := self._recall(test)) is not None:
            failed |= old.has_failed
            if not self._has_changed(old):  # One seed gives the same runs again.
                runs = max(runs, old.runs) if seed == old.seed else runs + old.runs
        if self._cache is not None:
            names = sorted(os.path.relpath(file, self._root) for file in files)
            digests = {name: self._digest(name) for name in names}
            self._cache.set(_key(test), Record(digests, runs, unseen, failed, seed))
        return runs

    def _recall(self, test: str) -> Record | None:
        match self._cache and self._cache.get(_key(test), None):
            case [dict(files), int(runs), float(unseen), bool(has_failed), int(seed)]:
                return Record(files, runs, unseen, has_failed, seed)
        return None

    def _has_changed(self, record: Record) -> bool:
        return any(self._digest(name) != digest for name, digest in record.files.items())

    def _digest_of(self, name: str) -> str:
        path = Path(self._root, name)
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16] if path.is_file() else ""


def _key(test: str) -> str:
    return f"hocket/1/{hashlib.sha256(ascii(test).encode()).hexdigest()[:16]}"
