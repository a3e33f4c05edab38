"""Generates programs. Each uses only a few families of operations, so that they collide."""

import math

from hypothesis import strategies as st

from tests.hocket.proof.interpreter import Program

BODY = object()
ONE_OF_TWO = (0, 0, 0, 1)
BOOLEAN = (False, True)

# Each operation: its name, then the values that each of its arguments may take.
FAMILIES = {
    "messages": [("send", ONE_OF_TWO), ("receive", ONE_OF_TWO)],
    "nowait": [("send_nowait", ONE_OF_TWO), ("receive_nowait", ONE_OF_TWO), ("receive", (0,))],
    "closing": [
        ("close", (0,), (0, 0, 1)),
        ("use_clone", (0,), (0, 1), BODY),
        ("statistics", (0,)),
        ("clone", (0,), (0, 1)),
        ("send", (0,)),
        ("receive", (0,)),
    ],
    "cells": [("read", (0, 1)), ("write", (0, 1)), ("checkpoint",), ("branch", BODY, BODY)],
    "lock": [
        ("holding", (0,), BODY),
        ("acquire", (0,)),
        ("acquire_nowait", (0,)),
        ("release", (0,)),
    ],
    "tokens": [("acquire", (1, 2, 3)), ("release", (1, 2, 3)), ("holding", (1, 2), BODY)],
    "inspection": [
        ("inspect_lock", (0, 1, 2)),
        ("waiters", (0, 1, 2)),
        ("acquire", (0, 1, 2)),
        ("acquire_nowait", (1, 2)),
        ("add_token",),
        ("count_tokens", ("total_tokens", "borrowed_tokens")),
    ],
    "events": [
        ("set", ONE_OF_TWO),
        ("wait", ONE_OF_TWO),
        ("is_set", (0,)),
        ("event_waiters", (0,)),
    ],
    "condition": [("await_notice",), ("notify",), ("holding", (0,), BODY)],
    "time": [("sleep", (1, 1, 2)), ("timeout", (0, 1, 1, 2), BODY), ("now",)],
    "clock": [("sleep", (1,)), ("timeout", (1,), BODY), ("idle",), ("jump",), ("now",)],
    "cancel": [
        ("scope", ONE_OF_TWO, BODY),
        ("cancel", ONE_OF_TWO),
        ("cancel_all",),
        ("checkpoint",),
    ],
    "shields": [
        ("scope", (0,), BODY),
        ("shielded", BODY),
        ("set_shield", (0,), BOOLEAN),
        ("cancel_all",),
        ("checkpoint",),
    ],
    "deadlines": [
        ("scope", (0, 1), BODY),
        ("set_deadline", (0, 1), (0, 1, 3)),
        ("inspect_scope", (0, 1), ("cancel_called", "cancelled_caught", "deadline", "shield")),
        ("effective_deadline",),
        ("cancel", (0,)),
        ("sleep", (1, 2)),
    ],
    "nurseries": [
        ("nursery", BODY, BODY),
        ("nursery", BODY, BODY, BODY),
        ("fail",),
        ("checkpoint",),
    ],
    "spawning": [
        ("share_nursery", BODY),
        ("spawn", BOOLEAN, BODY),
        ("start", BOOLEAN, BODY, BODY),
        ("count_children", BOOLEAN),
    ],
    "choices": [("choose", BODY, BODY), ("branch", BODY, BODY)],
    "faults": [("cancellable", BODY), ("checkpoint",)],
    "properties": [("check", (0, 1)), ("write", (0, 1)), ("checkpoint",)],
    "system": [
        ("system_task", BODY),
        ("write_soon", (0,)),
        ("read", (0,)),
        ("read_in_thread", (0,)),
    ],
    "no rule": [("suspend",), ("resume",), ("get_variable",), ("set_variable",)],
    "streams": [("stream_send",), ("stream_receive",), ("stream_close",)],
}
_FAVOURED = ["messages", "messages", "cancel", "cancel", "time", "cells"]


def generate(rng, size, known=FAMILIES, favoured=_FAVOURED):
    """A program of about `size` operations."""
    families = rng.sample([*known, *favoured], rng.choice([1, 2, 2, 3, 3]))
    shapes = [shape for family in families for shape in known[family]]

    def body(budget):
        operations = []
        while budget > 0:
            name, *parameters = rng.choice(shapes)
            budget -= 1
            arguments = []
            for parameter in parameters:
                inner = min(budget, rng.choice([0, 1, 1, 2])) if parameter is BODY else 0
                budget -= inner
                arguments.append(body(inner) if parameter is BODY else rng.choice(parameter))
            operations.append((name, *arguments))
        return tuple(operations)

    budgets = [1] * rng.choice([2, 2, 3, 3] if size < 9 else [3, 4])
    for _ in range(size - len(budgets)):
        budgets[rng.randrange(len(budgets))] += 1
    watches = ["", "always", "always keys", "eventually keys"] if "properties" in families else [""]
    return Program(
        tasks=tuple(map(body, budgets)),
        buffers=(rng.choice([0, 1, 2, math.inf]), rng.choice([0, 1, math.inf])),
        ending=rng.choice(["join", "join", "rest", "rest", "twice"]),
        watch=rng.choice(watches),
    )


def programs(sizes):
    return st.builds(generate, st.randoms(use_true_random=True), st.sampled_from(sizes))
