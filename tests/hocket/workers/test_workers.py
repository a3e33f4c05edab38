"""Workers change how fast a search goes, and nothing else."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
import trio

import hocket
from hocket._execute.settings import Settings
from hocket._execute.targets import resolve
from hocket._search import exploring, seen
from hocket._search.workers import cluster, local, pickling, pool, shift

MANY = range(10_000)  # Or else the search would see every schedule before it needs a worker.


@pytest.fixture
def eager(monkeypatch):
    """Starts workers straight after the warm-up, however short the search."""
    monkeypatch.setattr(exploring, "SECONDS_ALONE", 0)
    monkeypatch.setattr(exploring, "SECONDS_WORTH_WORKERS", 0)
    monkeypatch.setattr(seen, "MOST_SCHEDULES", 100)


def rare_failure():
    async def program():
        order = []

        async def arrive(name):
            order.append(name)

        async with trio.open_nursery() as nursery:
            for name in "abcd":
                nursery.start_soon(arrive, name)
        assert (order, hocket.choose(range(12))) != (list("cadb"), 5)
        return "".join(order)

    return program


def only_in_a_worker(action):
    parent = os.getpid()

    async def program():
        hocket.choose(MANY)
        if os.getpid() != parent:
            action()

    return program


def explore(program, **options):
    return hocket.explore(program, **{"seed": 1, "runs": 2_000, "out": None, **options})


def essence(result):
    failures = [(found.count, found.details.story.steps) for found in result.failures]
    return result.verdict, result.runs, result.steps, list(result.outcomes.items()), failures


def live_workers(process=None):
    children = (process or psutil.Process()).children()
    return [
        child for child in children if is_alive(child) and "LokyProcess" in str(child.cmdline())
    ]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("keep_going", [False, True])
def test_a_closure_gives_the_same_result_with_workers(eager, keep_going):
    alone = explore(rare_failure(), keep_going=keep_going)
    spread = explore(rare_failure(), keep_going=keep_going, workers=2)
    assert alone.verdict == "failed" and alone.runs > 20
    assert essence(spread) == essence(alone), spread.message
    assert not live_workers()


def test_a_search_that_sees_every_schedule_gives_the_same_result_with_workers(eager):
    async def program():
        return hocket.choose(range(50))

    spread = explore(program, workers=2)
    assert spread.every_schedule and essence(spread) == essence(explore(program))


def test_a_short_search_starts_no_worker(monkeypatch):
    monkeypatch.setattr(local, "_start", None)
    assert explore(rare_failure(), runs=12, workers="auto").verdict == "passed"


@pytest.mark.parametrize("idle_seconds", [60, 0])
def test_a_workers_child_takes_job_after_job_until_it_is_idle(monkeypatch, idle_seconds):
    monkeypatch.setattr(shift, "_MOST_IDLE_SECONDS", idle_seconds)
    worker = shift.Shift(resolve(rare_failure()), Settings(out=None), focused=False)
    children = set()
    for job in range(3):
        child, echo = pickle.loads(worker.perform(pickling.dumps((where_done, job))).answer)
        assert echo == job
        children.add(child)
        wait_until(lambda child=child: idle_seconds or not psutil.pid_exists(child))
    worker.end()
    assert len(children) == (1 if idle_seconds else 3)
    assert not any(map(psutil.pid_exists, children))


def where_done(harness, job):
    return os.getpid(), job


def test_a_worker_has_what_importing_the_program_set_for_its_thread(eager, tmp_path):
    (file := tmp_path / "settled.py").write_text(
        "import contextvars, threading, hocket\n"
        "STRICT, LOCAL = contextvars.ContextVar('strict', default=False), threading.local()\n"
        "STRICT.set(True); LOCAL.strict = True\n"
        "async def main():\n"
        "    late = hocket.choose(range(10_000)) % 2\n"
        "    return not late or (STRICT.get() and hasattr(LOCAL, 'strict'))\n"
    )
    assert explore(f"{file}:main", runs=300, workers=2).outcomes == {"True": 300}


def test_the_runs_of_a_dead_worker_are_made_again(eager, tmp_path):
    def die_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)

    result = explore(only_in_a_worker(die_once), runs=300, workers=2, allow=tmp_path)
    assert (result.verdict, result.outcomes) == ("passed", {"None": 300})
    assert "1 worker died" in result.message


def test_a_program_that_always_kills_its_worker_is_incomplete(eager, monkeypatch):
    monkeypatch.setattr(pool, "ATTEMPTS", 2)
    result = explore(only_in_a_worker(lambda: os._exit(1)), workers=2)
    assert result.verdict == "incomplete" and result.runs < 20
    assert "a worker died in each of 2 attempts" in result.message
    wait_until(lambda: not live_workers())


def open_a_raw_socket():
    trio.socket.socket(type=trio.socket.SOCK_RAW)


def test_a_refusal_in_a_worker_is_the_verdict(eager):
    result = explore(only_in_a_worker(open_a_raw_socket), workers=2)
    assert result.verdict == "refused" and "not simulated" in result.message


SETTING = "as imported"


async def return_the_setting():
    hocket.choose(MANY)
    return SETTING


def test_a_program_that_differs_in_a_worker_is_refused(eager, monkeypatch):
    monkeypatch.setitem(globals(), "SETTING", "patched")
    result = explore(return_the_setting, workers=2)
    assert result.verdict == "refused" and "differently in a worker" in result.message


def test_sent_closures_still_share_their_variables_and_their_module():
    total = 0

    def add(times):
        nonlocal total
        total += 1
        return add(times - 1) if times > 1 else globals()

    sent_add, sent_read = pickle.loads(pickling.dumps((add, lambda: total)))
    assert sent_add(3) is globals()
    assert (sent_read(), total) == (3, 0)
    assert sent_add.__code__.co_filename == __file__


def test_a_target_that_cannot_be_sent_is_refused_however_short_the_search():
    lock = threading.Lock()
    result = explore(only_in_a_worker(lambda: lock.locked()), runs=1, workers=2)
    assert result.verdict == "refused" and "cannot be sent to a worker" in result.message


@pytest.mark.parametrize(
    "workers", [0, -1, "many", "", 1.5, True, 10**6, "9" * 5_000], ids=range(8)
)
def test_a_bad_number_of_workers_is_refused(workers):
    assert "workers must be auto or" in explore(rare_failure(), workers=workers).message


STUCK = """
import multiprocessing, pathlib, random
async def main():
    random.random()
    if multiprocessing.current_process().name != "MainProcess":
        print("noise", flush=True)
        pathlib.Path("stuck").touch()
        while True:
            pass
"""


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
@pytest.mark.parametrize("how", ["ctrl-c", "killed"])
def test_no_worker_outlives_the_search(tmp_path, how):
    (tmp_path / "stuck.py").write_text(STUCK)
    command = "-m hocket run stuck.py:main --runs 100000000000000000000000 --workers 2 --json"
    command += " --allow stuck"
    with subprocess.Popen(
        [sys.executable, *command.split()],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as search:
        try:
            wait_until((tmp_path / "stuck").exists)
            workers = live_workers(psutil.Process(search.pid))
            assert len(workers) == 2
            workers = psutil.Process(search.pid).children(recursive=True)
            if how == "ctrl-c":
                os.killpg(search.pid, signal.SIGINT)
                result = json.loads(search.communicate(timeout=60)[0])
                assert (result["verdict"], search.returncode) == ("incomplete", 3)
        finally:
            search.kill()
    wait_until(lambda: not any(map(is_alive, workers)))


def local_cluster(**options):
    from distributed import LocalCluster

    return LocalCluster(
        host="127.0.0.1", dashboard_address="127.0.0.1:0", threads_per_worker=2, **options
    )


def test_a_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(seen, "MOST_SCHEDULES", 100)
    with local_cluster(n_workers=1) as dask:
        address = dask.scheduler_address
        assert essence(explore(rare_failure(), cluster=address)) == essence(explore(rare_failure()))

        # The workers outlive a search, and must not go on running a file as it used to be.
        monkeypatch.syspath_prepend(tmp_path)
        for answer in (1, 22):
            (tmp_path / "edited.py").write_text(
                f"import random\nasync def main(): random.random(); return {answer}"
            )
            result = explore("edited:main", runs=50, cluster=address)
            del sys.modules["edited"]
            assert result.outcomes == {str(answer): 50}

        monkeypatch.setattr(cluster, "SECONDS_WITHOUT_WORKERS", 0.2)
        result = explore(
            only_in_a_worker(int),
            runs=10**9,
            cluster=address,
            on_progress=lambda now: now.runs > 16 and dask.scale(0),
        )
        assert result.verdict == "incomplete" and "no workers left" in result.message
        assert "has no workers" in explore(rare_failure(), cluster=address).message

        monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 0.2)
    assert "No Dask scheduler answers" in explore(rare_failure(), cluster=address).message


def test_a_cluster_of_threads_in_this_process_is_refused(eager):
    with local_cluster(n_workers=1, processes=False, protocol="tcp://") as dask:
        result = explore(rare_failure(), cluster=dask.scheduler_address)
    assert result.verdict == "refused" and "must be processes" in result.message
