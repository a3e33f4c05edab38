"""No run reaches a real server or process, from Python or from C."""

import re
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import hocket
from hocket._boundary import seccomp

explore = partial(hocket.explore, seed=1, runs=5, out=None)

ADDRESS = "address = struct.pack('=H', 2) + struct.pack('!H4B8x', {}, 127, 0, 0, 1)"


@pytest.mark.parametrize(
    "call",
    [
        "libc.connect(libc.socket(2, 1, 0), address, 16)",
        "await trio.to_thread.run_sync(libc.connect, libc.socket(2, 1, 0), address, 16)",
        "libc.sendto(libc.socket(2, 1, 0), b'.', 1, socket.MSG_FASTOPEN, address, 16)",
        "import _socket; _socket.socket().connect(('127.0.0.1', port))",
    ],
)
def test_a_socket_that_is_opened_in_c_is_refused_with_its_address(program, server, call):
    port = server.getsockname()[1]
    result = explore(program(call, f"port = {port}; {ADDRESS.format(port)}"))
    assert result.verdict == "refused"
    assert f"the real address 127.0.0.1 port {port}" in result.message


def test_so_is_a_datagram_and_a_unix_socket(program, real):
    with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.socket(socket.AF_UNIX) as unix:
        udp.bind(("127.0.0.1", 0))
        unix.bind("socket")
        unix.listen()
        main = program(
            """
            if WHICH:
                _socket.socket(socket.AF_UNIX).connect('socket')
            _socket.socket(type=socket.SOCK_DGRAM).sendmsg([b'.'], [], 0, ADDRESS)
            """,
            f"import _socket; WHICH, ADDRESS = [], {udp.getsockname()}",
        )
        assert "the real address 127.0.0.1" in explore(main).message
        main.__globals__["WHICH"].append("unix")
        assert f"the real address {real}/socket" in explore(main).message
        for it, receive in ((udp, lambda: udp.recv(1)), (unix, unix.accept)):
            it.setblocking(False)
            with pytest.raises(BlockingIOError):
                receive()


@pytest.mark.parametrize("kernel", [True, False])
@pytest.mark.parametrize("call", ["libc.write(x, b'.', 1)", "os.write(x, b'.')", "os.read(x, 1)"])
def test_a_connection_from_before_the_search_carries_nothing(program, call, kernel, request):
    kernel or request.getfixturevalue("no_kernel")
    near, far = socket.socketpair()
    with near, far:
        far.send(b"kept")
        result = explore(program(call, f"x = {near.fileno()}"))
        assert "outside the run" in result.message or (not kernel and "libc" in call)
        assert near.recv(9) == b"kept"
        with pytest.raises(BlockingIOError):
            far.recv(1, socket.MSG_DONTWAIT)


STARTS = {
    "subprocess.run(['touch', 'made'])": "subprocess (touch)",
    "subprocess.run('touch made', shell=True)": "subprocess (/bin/sh)",
    "await trio.to_thread.run_sync(subprocess.run, ['touch', 'made'])": "subprocess (touch)",
    "os.system('touch made')": "subprocess (/bin/sh)",
    "os.posix_spawnp('touch', ['touch', 'made'], {})": "subprocess (touch)",
    "os.fork() or os.execlp('touch', 'touch', 'made')": "a process (fork)",
    "os.execlp('touch', 'touch', 'made')": "a process (execv)",
    "libc.system(b'touch made')": "a process from C",
    "libc.execlp(b'touch', b'touch', b'made', None)": "another program",
}


@pytest.mark.parametrize("call", STARTS)
def test_a_process_is_refused_before_it_starts(program, real, call):
    assert STARTS[call] in explore(program(call), allow="true").message
    assert not (real / "made").exists()


@pytest.mark.parametrize("call", list(STARTS)[:7])
def test_and_from_python_without_the_kernel(program, real, call, no_kernel):
    assert STARTS[call] in explore(program(call)).message
    assert not (real / "made").exists()


def test_a_command_that_is_allowed_runs_as_it_is(program, real):
    main = program("""
        assert subprocess.run(['sh', '-c', 'echo >> made; touch more']).returncode == 0
        with subprocess.Popen(['sleep', '60']) as sleeper:
            sleeper.kill()
    """)
    assert explore(main, allow=["sh", "sleep"]).verdict == "passed"
    assert (real / "made").read_text() == "\n" * 4 and (real / "more").exists()


def test_an_allowed_shell_is_not_upset_by_its_own_children(program):
    main = program("""
        hocket.choose(range(40))
        subprocess.run('true | true | true | cat | cat | cat', shell=True, check=True)
    """)
    result = explore(main, allow="sh", runs=40)
    assert (result.verdict, result.forked) == ("passed", False)


def test_c_code_is_still_confined_beside_an_allowed_command(program, real):
    assert "the real path" in explore(program("libc.creat(b'made', 0)"), allow="sh").message


@pytest.mark.parametrize("kill", ["os.kill", "libc.kill"])
def test_no_signal_reaches_another_process(program, kill):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert f"process {other.pid}" in explore(program(f"{kill}({other.pid}, 9)")).message
    assert other.returncode == 0


def test_the_c_library_may_still_ask_about_users_and_addresses(program):
    main = program("""
        import platform, pwd
        platform.uname_result(*'abcde').processor
        pwd.getpwuid(os.getuid())
        return len(await trio.open_tcp_listeners(0)) > 0
    """)
    assert set(explore(main).outcomes) == {"True"}


@pytest.mark.skipif(sys.platform != "linux", reason="The headers are Linux's.")
@pytest.mark.parametrize(
    ("machine", "header"), [("x86_64", "*/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")]
)
def test_the_numbers_of_the_system_calls_are_the_kernels(machine, header):
    if not (files := list(Path("/usr/include").glob(header))):
        pytest.skip("The header is not installed.")
    defined = dict(re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", files[0].read_text()))
    names = seccomp.numbers("x86_64")
    assert seccomp.numbers(machine) == {it: int(defined[it]) for it in names if it in defined}
