"""A search leaves its caller's process as it was, and its report arrives whatever a run does."""

import gc
import io
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import redirect_stdout
from functools import partial

import psutil
import pytest
import trio

import hocket
from tests.hocket.boundary.trials import HOCKET, has_ended, wait_until

explore = partial(hocket.explore, seed=1, runs=10, out=None)


def command(*arguments, **options):
    line = [*HOCKET, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=120, **options)


def test_a_warm_cache_stays_warm_in_every_run_and_afterwards(program):
    setup = "import functools; get = functools.lru_cache(lambda name: [name]); MAIN = get('main')"
    main = program("get('replica'); await busy(); assert get('main') is MAIN", setup)
    assert explore(main).verdict == "passed"
    assert main.__globals__["get"].cache_info()[:2] == (0, 1)


def test_nothing_of_the_process_changes(program):
    def state():
        handlers = list(map(signal.getsignal, signal.valid_signals()))
        descriptors = os.listdir("/proc/self/fd")
        children = psutil.Process().children()
        return random.getstate(), handlers, descriptors, children, dict(os.environ), gc.isenabled()

    main = program("import random; random.random(); os.chdir('/'); await busy(); assert False")
    before = state()
    assert explore(main).verdict == "failed"
    assert state() == before


@pytest.mark.skipif(sys.version_info < (3, 14), reason="uuid7 is new in Python 3.14.")
def test_a_stamp_that_the_standard_library_keeps_is_fresh(program):
    main = program(
        """
        age = time.time() - uuid.uuid7().time / 1000
        await trio.sleep(1)
        uuid.uuid7()
        assert abs(age) < 0.5
        """,
        "import time, uuid",
    )
    result = hocket.prove(main, out=None)
    assert (result.verdict, result.failures) == ("incomplete", [])


@pytest.mark.parametrize("on_import", [False, True])
@pytest.mark.parametrize(
    "mischief", ["json.dumps = json.loads = None", "sys.stdout = sys.stderr = io.StringIO()"]
)
def test_the_report_arrives_whatever_the_program_replaces(source, mischief, on_import):
    body = "await busy(); assert hocket.choose([0, 1]) == 0"
    file = source(body, mischief) if on_import else source(f"{mischief}; {body}")
    done = command("run", f"{file}:main", "--json")
    assert os.path.exists(json.loads(done.stdout)["failure"]["trace"]), done.stderr


def test_a_race_that_leaves_output_redirected_loses_no_report(source):
    file = source("""
        async def quiet():
            with contextlib.redirect_stdout(io.StringIO()):
                await trio.lowlevel.checkpoint()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(quiet)
            nursery.start_soon(quiet)
    """)
    assert command("run", f"{file}:main").stdout.startswith("passed")


@pytest.mark.parametrize("setup", ["x = 0", "import hashlib; x = hashlib.md5()"])
@pytest.mark.parametrize(
    ("crash", "said"),
    [
        ("ctypes.string_at(0)", "(Segmentation fault) at subject.py:"),
        ("os.abort()", "(Aborted) at subject.py:"),
        ("os._exit(0)", "(exit code 0)"),
    ],
)
def test_a_crash_is_reported(program, real, crash, said, setup):
    result = explore(program(f"x; {crash}", setup))
    assert result.verdict == "refused" and said in result.message
    assert not os.listdir(real)


def test_output_and_warnings_reach_a_caller_that_keeps_them_in_memory(program):
    main = program("print('out'); import warnings; warnings.warn('careful')")
    with redirect_stdout(io.StringIO()) as output, pytest.warns(UserWarning, match="careful"):
        explore(main)
    assert output.getvalue().startswith("out\n")


def test_the_error_has_its_class_its_attributes_and_its_frames():
    class Local(OSError):
        def __init__(self, lock, *, size):
            super().__init__(2, "gone", "name")
            self.lock, self.size = lock, size

    async def inner(argument):
        variable = [argument]
        raise Local(threading.Lock(), size=len(variable)) from KeyError("cause")

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(inner, 7)

    (error,) = explore(main).failure.error.exceptions
    assert (type(error), error.errno, error.filename, error.size) == (Local, 2, "name", 1)
    assert "lock" in repr(error.lock) and repr(error.__cause__) == "KeyError('cause')"
    (*_, frame) = traceback.TracebackException.from_exception(error, capture_locals=True).stack
    assert (frame.name, frame.line[:11], frame.locals["variable"]) == (
        "inner",
        "raise Local",
        "[7]",
    )


def test_a_class_that_a_run_made_keeps_its_name_and_bases():
    async def main():
        raise type("Made", (KeyError,), {})("key")

    error = explore(main).failure.error
    assert (type(error).__name__, isinstance(error, KeyError), error.args) == (
        "Made",
        True,
        ("key",),
    )


def test_a_pool_whose_thread_is_older_than_the_run_is_no_false_alarm(program):
    setup = """
    from concurrent.futures import ThreadPoolExecutor
    POOL, LOCAL = ThreadPoolExecutor(1), threading.local()
    POOL.submit(setattr, LOCAL, 'ready', True).result()
    """
    main = program("await trio.to_thread.run_sync(POOL.submit(lambda: LOCAL.ready).result)", setup)
    with main.__globals__["POOL"]:
        assert "ThreadPoolExecutor whose threads are older" in explore(main).message


def test_a_search_works_from_another_thread(program):
    results = []
    thread = threading.Thread(target=lambda: results.append(explore(program("open('a', 'w')"))))
    thread.start()
    thread.join()
    assert "the real path" in results[0].message


def test_coverage_has_the_lines_of_every_run(source, real):
    file = source(
        "if hocket.choose([0, 1]):\n    return 'one'\nreturn 'other'",
        "import hashlib; x = hashlib.md5()",
    )
    file.write_text(f"{file.read_text()}    x\nhocket.explore(main)\n".replace("return ", "_ = "))
    coverage = [sys.executable, "-m", "coverage"]
    subprocess.run([*coverage, "run", f"--include={file}", file], check=True)
    report = json.loads(subprocess.check_output([*coverage, "json", "-q", "-o", "-"]))
    (missing,) = (it["missing_lines"] for it in report["files"].values())
    assert max(missing) < file.read_text().splitlines().index("async def main():")


SPIN = "Path('begun').touch()\nsum(range(10**15))"  # No signal handler runs during this.


@pytest.mark.parametrize("marking", [False, True])
def test_every_process_ends_with_a_parent_that_is_killed(source, real, marking):
    file, begun = source(SPIN.replace("begun", str(real / "begun"))), real / "begun"
    arguments = ["run", f"{file}:main"]
    if marking:
        (real / "class").mkdir()
        (real / "class/ada.py").touch()
        arguments = ["mark", f"{file}:main", "class"]
    with subprocess.Popen([*HOCKET, *arguments, f"--allow={begun}"]) as search:
        wait_until(begun.exists)
        family = psutil.Process(search.pid).children(recursive=True)
        search.kill()
    assert family
    wait_until(lambda: all(map(has_ended, family)))


def test_a_search_that_is_terminated_removes_its_folder(source, real):
    file, variables = source(SPIN), os.environ | {"TMPDIR": str(real)}
    with subprocess.Popen(
        [*HOCKET, "run", f"{file}:main", "--allow=begun"], env=variables
    ) as search:
        wait_until((real / "begun").exists)
        search.terminate()
    assert (search.returncode, os.listdir(real)) == (-signal.SIGTERM, ["begun"])


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_one_ctrl_c_is_heard_once_however_it_is_sent(source, real, send):
    """A second would stop the proof at once, and keep nothing."""
    file = source("Path('begun').touch(); await busy(9, 9)")
    line = [*HOCKET, "prove", f"{file}:main", "--allow=begun"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, start_new_session=True) as search:
        wait_until((real / "begun").exists)
        time.sleep(0.3)
        send(search.pid, signal.SIGINT)
        assert b"add --resume" in search.communicate()[0]


def test_a_step_is_not_stuck_while_it_waits_for_a_core(program):
    """It takes a fifth of its limit in CPU time, and ten times that on a crowded core."""
    setup = "from hocket._data.clock import cpu_seconds"
    main = program(
        "end = cpu_seconds() + 0.12\nwhile STEP and cpu_seconds() < end: pass",
        f"{setup}; STEP = True",
    )
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    rivals = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(9)]
    try:
        trace = hocket.explore(main, runs=1, step_seconds=0.6, out=None, shrink=False)
    finally:
        os.sched_setaffinity(0, cores)
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert trace.verdict == "passed", trace.report()


@pytest.mark.parametrize("between", ["await trio.lowlevel.checkpoint()", "pass"])
def test_cyclic_garbage_is_collected_in_a_long_run(source, between):
    setup = """
    class Request:
        def __init__(self):
            self.body, self.cycle = bytearray(500_000), self
    """
    body = f"kept = {{Request() for _ in range(9)}}\nfor _ in range(2_000): Request(); {between}"
    limit = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (700 * 2**20,) * 2)\n"
    file = source(f"{body}\nlist(kept)", f"{setup}\n    {limit}")
    assert command("run", f"{file}:main", "--runs=1").stdout.startswith("passed")


def test_a_program_that_notices_collections_keeps_its_garbage(program):
    setup = """
    import weakref
    class Request:
        def __init__(self):
            self.body, self.cycle = bytearray(20_000), self
    """
    body = """
        alive = weakref.WeakSet()
        for _ in range(12_000):
            alive.add(Request())
            await trio.lowlevel.checkpoint()
        return len(alive)
    """
    assert explore(program(body, setup), runs=1).verdict == "passed"


def test_an_error_whose_text_needs_what_stayed_behind_keeps_its_class():
    class Wordy(Exception):
        def __str__(self):
            return f"locked: {self.args[0].locked()}"

    async def main():
        raise Wordy(threading.Lock())

    error = explore(main).failure.error
    assert isinstance(error, Wordy) and str(error) == "locked: False"


def test_a_thread_of_the_caller_may_be_printing(source):
    file = source("print('run')")
    with file.open("a") as text:
        text.write(
            "threading.Thread(target=lambda: [print('tick') for _ in iter(int, 1)], daemon=True)"
            ".start()\nsys.setswitchinterval(1e-4)\n"
            "assert {hocket.explore(main).verdict for _ in range(40)} == {'passed'}\nos._exit(0)"
        )
    variables = os.environ | {"PYTHONUNBUFFERED": ""}
    line = [sys.executable, file]
    subprocess.run(line, env=variables, stdout=subprocess.DEVNULL, check=True, timeout=100)
