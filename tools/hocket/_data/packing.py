"""A long schedule in few bytes: its distinct entries, and their order as compressed indices."""

import base64
import struct
import zlib
from typing import Any

from hocket._data.schedule import Schedule

_INDEX = struct.Struct("<I")


def pack(schedule: Schedule) -> dict[str, Any]:
    indices: dict[str | int, bytes] = {}
    for entry in dict.fromkeys(schedule):
        indices[entry] = _INDEX.pack(len(indices))
    order = bytearray()
    for entry in schedule:
        order += indices[entry]
    return {"entries": list(indices), "order": base64.b64encode(zlib.compress(order)).decode()}


def unpack(packed: dict[str, Any], most_entries: int) -> Schedule:
    """Raises ValueError for what `pack` cannot have made."""
    try:
        stream, entries = zlib.decompressobj(), list(packed["entries"])
        order = stream.decompress(base64.b64decode(packed["order"]), most_entries * _INDEX.size)
        if not stream.eof:
            raise ValueError("its schedule is cut short, or too long")
        return [entries[index] for (index,) in _INDEX.iter_unpack(order)]
    except (LookupError, TypeError, struct.error, zlib.error):
        raise ValueError("its schedule cannot be unpacked") from None
