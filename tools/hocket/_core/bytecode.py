"""How control flows through a function's instructions, and how deep its value stack is at each."""

import dis
from types import CodeType
from typing import Any

# From Python 3.14 the end of an `async for` names its start, but does not go there.
JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs}) - {dis.opmap["END_ASYNC_FOR"]}
NEVER_FALLS_THROUGH = frozenset(
    {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
    | {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
)


def stack_depths(code: CodeType) -> dict[int, int]:
    """By offset, before each instruction. Empty if they disagree with what the compiler found."""
    bytecode: Any = dis.Bytecode(code)
    instructions = list(bytecode)
    index_at = {it.offset: index for index, it in enumerate(instructions)}
    # A handler begins with the exception on the stack, and perhaps the place that raised it.
    unvisited = [
        (index_at[it.target], it.depth + it.lasti + 1) for it in bytecode.exception_entries
    ]
    unvisited.append((0, 0))
    depths: dict[int, int] = {}
    while unvisited:
        index, depth = unvisited.pop()
        it = instructions[index]
        if depths.get(it.offset, depth) != depth or not 0 <= depth <= code.co_stacksize:
            return {}
        if it.offset in depths:
            continue
        depths[it.offset] = depth
        if it.opcode in JUMPS:
            jumped = depth + dis.stack_effect(it.opcode, it.arg, jump=True)
            unvisited.append((index_at[it.argval], jumped))
        if it.opname not in NEVER_FALLS_THROUGH:
            unvisited.append((index + 1, depth + dis.stack_effect(it.opcode, it.arg, jump=False)))
    return depths
