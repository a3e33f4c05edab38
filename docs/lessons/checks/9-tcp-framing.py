import student
import trio

import hocket


class Pieces(trio.abc.ReceiveStream):
    """Hands out the pieces in turn. The sender then waits, as one does for an answer."""

    def __init__(self, pieces):
        self.pieces = [piece for piece in pieces if piece]

    async def receive_some(self, max_bytes=None):
        await trio.lowlevel.checkpoint()
        hocket.always("prompt", self.pieces, "it waits for bytes beyond the last line")
        piece = self.pieces.pop(0)
        if max_bytes is not None and len(piece) > max_bytes:
            self.pieces.insert(0, piece[max_bytes:])
        return piece[:max_bytes]

    async def aclose(self):
        self.pieces.clear()


async def read_back(lines, cuts):
    data = b"".join(line + b"\n" for line in lines)
    ends = [0, *cuts, len(data)]
    reader = student.Lines(Pieces(map(data.__getitem__, map(slice, ends, ends[1:]))))
    for expected in lines:
        line = await reader.read()
        assert line == expected, f"expected {expected}, and read {line}"


async def check_any_cuts():
    """Lines come back whole, wherever the bytes are cut."""
    cuts = [place for place in range(1, 8) if hocket.choose([False, True])]
    await read_back([b"x y", b"", b" z"], cuts)


async def check_a_long_line():
    """A line may come in many pieces."""
    await read_back([b"0123456789" * 5, b"end"], range(3, 54, 3))
