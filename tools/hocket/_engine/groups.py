"""Tasks that a program has declared to be interchangeable, and what renames one as another."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

# For each member of every group in turn, the member whose part it plays.
Permutation = tuple[int, ...]

# A value counts where it stands as a word of its own, if only after an escape such as JSON's \n.
_WORD = r"(?:(?<![^\W_])|(?<=\\[nrt]))(?:{})(?![^\W_])"
_PATH = r"(?<![\d.])(?:{})(?!\d)"
_MOST_TEXTS = 20_000


class Group(NamedTuple):
    paths: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]  # The tasks' names, and each sort of value that they have.


class Renaming(dict[Any, Any]):
    """Maps any string, or text in bytes, to that with each of these words replaced."""

    def __init__(self, pattern: re.Pattern[str], words: Mapping[str, str]) -> None:
        self._pattern, self._words = pattern, words

    def __missing__(self, text: Any) -> Any:
        if type(text) not in (str, bytes, tuple):  # It may equal one of another type, as 1 does.
            return text
        new = text
        if type(text) is str:
            new = self._pattern.sub(lambda found: self._words[found[0]], text)
        elif type(text) is bytes:
            with suppress(UnicodeError):
                new = self[text.decode()].encode()
        else:
            new = tuple(map(self.__getitem__, text))
        if len(self) > _MOST_TEXTS:
            self.clear()
        self[text] = new
        return new


class Symmetry:
    def __init__(self, groups: tuple[Group, ...]) -> None:
        self.paths = [path for group in groups for path in group.paths]
        self._values = [own for group in groups for own in zip(*group.rows, strict=True)]
        self.names = [own[0] for own in self._values]
        self.member_with = {it: member for member, own in enumerate(self._values) for it in own}
        self.identity: Permutation = tuple(range(len(self.paths)))
        self.ranges: list[range] = []  # The members of each group.
        for group in groups:
            start = self.ranges[-1].stop if self.ranges else 0
            self.ranges.append(range(start, start + len(group.paths)))
        self._in_text, self._in_paths = _any_of(_WORD, self.member_with), _any_of(_PATH, self.paths)
        firsts = tuple(members.start for members in self.ranges for _ in members)
        self.renaming = lru_cache(maxsize=200)(self._renaming)
        self.moving = lru_cache(maxsize=200)(self._moving)
        self.masking = self._renaming(firsts)  # It makes the members of a group all alike.
        self.mentioned_in = lru_cache(maxsize=_MOST_TEXTS)(self._mentioned_in)
        self.owner_of = lru_cache(maxsize=_MOST_TEXTS)(self._owner_of)

    def generators(self) -> Iterator[Permutation]:
        """Every permutation is a product of these."""
        for members in self.ranges:
            first, second, *rest = members
            for order in dict.fromkeys([(second, first, *rest), (second, *rest, first)]):
                yield (*self.identity[: members.start], *order, *self.identity[members.stop :])

    def _renaming(self, parts: Permutation) -> Renaming:
        pairs = (
            zip(own, self._values[to], strict=True)
            for own, to in zip(self._values, parts, strict=True)
        )
        return Renaming(self._in_text, {old: new for pair in pairs for old, new in pair})

    def _moving(self, parts: Permutation) -> Renaming:
        """For the paths of strands."""
        return Renaming(
            self._in_paths, {it: self.paths[to] for it, to in zip(self.paths, parts, strict=True)}
        )

    def _mentioned_in(self, text: str | bytes) -> list[int]:
        words = self._in_text.findall(
            text if isinstance(text, str) else text.decode(errors="replace")
        )
        return [self.member_with[it] for it in words]

    def _owner_of(self, path: str) -> int | None:
        """The member that a strand is, or lies below."""
        found = self._in_paths.search(path)
        return None if found is None else self.paths.index(found[0])


symmetry_of = lru_cache(maxsize=20)(Symmetry)


def _any_of(pattern: str, words: Any) -> re.Pattern[str]:
    longest_first = sorted(words, key=len, reverse=True)
    return re.compile(pattern.format("|".join(map(re.escape, longest_first))))
