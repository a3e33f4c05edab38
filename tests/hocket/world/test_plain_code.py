"""Plain functions as targets, and where threads switch in plain code."""

import asyncio
import select
import socket
import sys
import threading
from functools import partial
from importlib import import_module

import pytest
import trio

import hocket
from hocket._engine import current_frames, owners, user_line
from tests.hocket.threads.together import at_once

explore = partial(hocket.explore, seed=1, out=None, runs=400, plain=False)
HAS_A_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()


def appending(count=2):
    seen = []
    at_once(*(partial(seen.append, number) for number in range(count)))
    return seen


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_a_plain_function_is_a_target(loop):
    result = hocket.prove(appending, out=None, loop=loop)
    assert (result.verdict, result.outcomes.keys()) == ("proved", {"[0, 1]", "[1, 0]"})
    assert len(explore(appending, parameters={"count": 3}, loop=loop).outcomes) == 6


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_a_plain_function_sees_no_loop(loop):
    def program():
        assert not (asyncio._get_running_loop() or trio.lowlevel.in_trio_run())

    assert explore(program, loop=loop).verdict == "passed"


def test_a_plain_function_may_return_what_is_to_be_awaited():
    async def work():
        return 7

    assert explore(lambda: work()).outcomes.keys() == {"7"}


@pytest.mark.parametrize("start", [partial(trio.run, trio.sleep, 0), asyncio.new_event_loop])
def test_a_plain_function_that_starts_a_loop_is_refused(start):
    def program():
        start()

    assert "a plain function starts an event loop" in explore(program).message


def test_threads_switch_only_where_the_interpreter_can():
    def torn(between):
        pair, seen = [0, 0], []

        def without_a_call():
            pair[0] = 1
            pair[1] = 1

        def with_a_call():
            pair[0] = 1
            sum(pair)
            pair[1] = 1

        at_once(with_a_call if between else without_a_call, lambda: seen.extend(pair))
        return seen

    assert "[1, 0]" in explore(partial(torn, True)).outcomes
    assert ("[1, 0]" in explore(partial(torn, False)).outcomes) != HAS_A_GIL


def test_an_increment_is_atomic_only_with_the_gil():
    def program():
        count = [0]

        def add():
            count[0] += 1

        at_once(add, add)
        assert count == [2]

    assert explore(program).verdict == ("passed" if HAS_A_GIL else "failed")


def test_threads_switch_within_an_installed_package(tmp_path, monkeypatch):
    (tmp_path / "installed_rooms.py").write_text(
        "def enter(rooms, guest):\n"
        "    if 'hall' not in rooms:\n"
        "        rooms['hall'] = sorted([])\n"
        "    rooms['hall'].append(guest)\n"
    )
    monkeypatch.setattr(owners, "_INSTALLED", (*owners._INSTALLED, str(tmp_path)))
    monkeypatch.syspath_prepend(tmp_path)
    library = import_module("installed_rooms")
    assert owners.whose(vars(library)).owner == "library"

    def program():
        rooms = {}
        at_once(partial(library.enter, rooms, 1), partial(library.enter, rooms, 2))
        assert len(rooms["hall"]) == 2

    for search in (hocket.explore, hocket.prove):
        race = search(program, seed=1, out=None, plain=False).report().partition("The race:")[2]
        assert race.count("installed_rooms.py:") == 2


def test_another_thread_may_step_just_before_one_is_started():
    def program():
        known, seen = [], []

        def start():
            known.append(thread := threading.Thread(target=int))
            thread.start()

        at_once(start, lambda: seen.extend(it.ident is None for it in known))
        return seen

    assert "[True]" in hocket.prove(program, out=None, plain=False).outcomes


def test_its_report_names_no_loop():
    def program():
        locks = threading.Lock(), threading.Lock()

        def cross(first, second):
            with first, second:
                pass

        at_once(partial(cross, *locks), partial(cross, *locks[::-1]))

    report = hocket.explore(program, seed=1, out=None).report()
    assert "every thread is blocked" in report
    assert "trio" not in report.lower()


def test_another_thread_may_step_just_before_select_looks():
    def program():
        seen, (ours, theirs) = [], socket.socketpair()
        with ours, theirs:
            at_once(
                lambda: seen.extend(len(select.select([ours], [], [], 0)[0]) for _ in "ab"),
                partial(theirs.send, b"."),
            )
        return seen

    assert hocket.prove(program, out=None).outcomes.keys() == {"[0, 0]", "[0, 1]", "[1, 1]"}


def test_a_frame_at_an_instruction_with_no_line_has_a_place():
    def lineless():
        return user_line(current_frames(sys._getframe()))

    # Each entry of this table gives eight instructions no line.
    lineless.__code__ = lineless.__code__.replace(co_linetable=b"\xff" * 20)
    assert lineless()[1] == lineless.__code__.co_firstlineno
