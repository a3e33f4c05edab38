"""A verdict is held against the program under plain `trio.run`."""

import os
import socket
import sys
import tempfile
import time
from datetime import datetime
from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from hocket._engine import uncontrolled
from hocket._execute.plain import Outlook, run_plainly
from hocket._execute.targets import resolve
from tools.benchmarks.programs.races import together

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Only Linux confines a plain run"),
    pytest.mark.usefixtures("plain_runs"),
]
explore = partial(hocket.explore, seed=1, out=None)
prove = partial(hocket.prove, seed=1, out=None)


def is_real():
    """Stands for any way in which the model is wrong."""
    return type(trio.lowlevel.current_task()._runner).__name__ == "Runner"


async def fails_for_real():
    await trio.sleep(60)
    assert not is_real()


async def differs_for_real():
    return is_real()


async def hangs_for_real():
    if is_real():
        await trio.Event().wait()


async def hangs_beside_a_thread():
    await trio.to_thread.run_sync(int)
    await hangs_for_real()


async def breaks_a_watch_for_real():
    flags = []
    hocket.always("no flag", lambda: not flags)
    flags += [1] * is_real()
    await checkpoint()
    flags.clear()


@pytest.mark.parametrize(
    ("program", "said"),
    [
        (fails_for_real, "failed with AssertionError"),
        (differs_for_real, "returned True"),
        (hangs_for_real, "ended in a deadlock"),
        (hangs_beside_a_thread, "ended in a deadlock"),
        (breaks_a_watch_for_real, "failed with no flag"),
    ],
)
def test_what_only_real_trio_shows_is_never_proved(program, said):
    result = prove(program)
    assert result.verdict == "incomplete" and said in result.message
    assert "as they were turned off" in prove(program, plain=False).message


@pytest.mark.parametrize("search", [explore, prove])
def test_a_failure_that_only_the_model_has_is_refused_and_leaves_no_trace(search, tmp_path):
    async def program():
        await together(checkpoint, checkpoint)
        assert is_real()

    result = search(program, out=tmp_path)
    assert result.verdict == "refused" and "never under plain trio.run" in result.message
    assert not list(tmp_path.glob("*.json"))


def test_a_report_says_that_trio_reaches_a_failure_only_if_it_did():
    async def always():
        raise ValueError

    async def only_in_the_model():
        assert hocket.choose((True, False)) or is_real()

    async def too_long():
        time.sleep(5)
        raise ValueError

    results = [explore(it) for it in (always, only_in_the_model, too_long)]
    assert [it.to_json()["failure"]["reached_by_trio"] for it in results] == [True, False, None]
    assert ["reach this too" in it.report() for it in results] == [True, False, False]


def test_what_varies_in_real_life_is_no_difference():
    async def program():
        began = trio.current_time()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            stream = await trio.open_tcp_stream(*listener.getsockname())
            await stream.aclose()
            return trio.current_time() - began, listener.getsockname(), set("abcdefgh")

    result = prove(program)
    assert result.verdict == "proved" and "Runs under plain trio.run agreed" in result.message
    assert result.plain_runs > 0


def test_equal_readings_of_a_clock_fail_only_if_they_really_are():
    async def stamps():
        assert len({datetime.now() for _ in range(30)}) == 30

    async def rate():
        began = time.time()
        sum(range(1_000))
        return 1 / (time.time() - began) > 0

    assert (prove(stamps).verdict, prove(rate).verdict) == ("failed", "proved")


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener.getsockname()
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_program_that_names_an_address_is_not_run_plainly(server):
    async def program():
        with pytest.raises(OSError):
            await trio.open_tcp_stream(*server)

    async def hosts():
        async with hocket.open_network():
            pass

    assert "as it uses an address that is no free port" in prove(program).message
    assert "as it uses hocket.open_network" in prove(hosts).message


@pytest.mark.parametrize("harm", ["connect", "bind", "write", "udp port"])
def test_the_kernel_stops_what_only_a_plain_run_would_do(harm, server, tmp_path):
    kept = tmp_path / "kept"
    kept.write_text("mine")

    async def program():
        with socket.socket() as sock, socket.socket(type=socket.SOCK_DGRAM) as other:
            if harm == "connect":
                sock.connect(server)
            elif harm == "bind":
                sock.bind(server)
            elif harm == "udp port":  # Its own listener has that port, but only for TCP.
                sock.bind(("127.0.0.1", 0))
                sock.listen()
                other.connect(sock.getsockname())
            else:
                kept.write_text("lost")

    plain = run_plainly(resolve(program), Outlook(), 0, 3, 10, bool)
    assert [it.kind for it in plain.endings] == ["denied"]
    assert kept.read_text() == "mine"


def test_each_plain_run_starts_from_the_same_state():
    calls = []

    async def program():
        calls.append(1)
        return len(calls)

    assert "agreed" in prove(program).message
    assert not calls


def test_a_run_that_really_outlasts_its_timeout_is_no_proof():
    @uncontrolled()
    def compute():
        end = time.thread_time() + 0.35
        while time.thread_time() < end:
            pass

    async def program():
        with trio.fail_after(0.2):
            compute()
            await checkpoint()

    result = prove(program)
    assert result.verdict == "incomplete" and "longer than the timeout" in result.message


def test_a_plain_run_that_the_kernel_stops_is_no_proof(tmp_path):
    async def program():
        if is_real():
            (tmp_path / "real").touch()

    result = prove(program)
    assert result.verdict == "incomplete" and "was stopped as" in result.message
    assert not list(tmp_path.iterdir())


def own_address(family):
    if family == "a file":
        return socket.AF_UNIX, os.path.join(tempfile.mkdtemp(), "socket")
    if family == "abstract":
        return socket.AF_UNIX, f"\0hocket-test-{os.getpid()}"
    return socket.AF_INET, ("127.0.0.1", 0)


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
@pytest.mark.parametrize("family", ["a file", "abstract", "loopback"])
def test_a_program_that_talks_to_itself_keeps_its_proof(family, kind):
    async def program():
        domain, address = own_address(family)
        with trio.socket.socket(domain, kind) as server, trio.socket.socket(domain, kind) as client:
            await server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            await client.connect(server.getsockname())
            return await client.send(b"x")

    result = prove(program)
    assert result.verdict == "proved", result.report()
