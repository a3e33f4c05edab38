"""A dict that keeps no two states of a proof apart by the order in which it was filled."""

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Sequence, ValuesView
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from hocket._state.contents import Notes

K = TypeVar("K")
V = TypeVar("V")


class _Reversible(Iterable[Any]):
    def __reversed__(self) -> Iterator[Any]:
        return iter([*self][::-1])


class _Keys(KeysView[Any], _Reversible): ...


class _Values(ValuesView[Any], _Reversible): ...


class _Items(ItemsView[Any, Any], _Reversible): ...


class UnorderedDict(dict[K, V]):
    """It goes through its keys in the order of their `repr`, so give each key its own.

    A plain dict remembers which task added its key first, and `prove` must then tell those states
    apart. With this one, as with a set, it need not.
    """

    __slots__ = ()

    def __iter__(self) -> Iterator[K]:
        return iter(sorted(dict.keys(self), key=repr))

    def __reversed__(self) -> Iterator[K]:
        return reversed([*self])

    def keys(self) -> Any:
        return _Keys(self)

    def values(self) -> Any:
        return _Values(self)

    def items(self) -> Any:
        return _Items(self)

    def popitem(self) -> tuple[K, V]:
        for key in reversed(self):
            return key, self.pop(key)
        raise KeyError("popitem(): dictionary is empty")

    def __repr__(self) -> str:
        return repr(dict(self.items()))

    def __compared__(self, notes: "Notes") -> Sequence[object]:
        if len(self) < 2:
            return (*dict.items(self),)
        notes.sets.append(dict.items(self))
        return (None, None)
