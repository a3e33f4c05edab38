"""Searches generated programs that make, move, link and remove files, and stops them at random.

    python -m tests.hocket.boundary.trials 1000

Meanwhile a second process writes beside them, and does the same in a twin of the folder, which no
search is near. In the end the two folders must be alike.
"""

import os
import signal
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from random import Random

import psutil

import hocket

HOCKET = [sys.executable, "-m", "hocket"]
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]
REAL = ["a", "b", "new", "folder", "folder/c", "folder/new", "link", "log", "app.db"]

# {0} and {1} are paths, real or temporary.
CALLS = [
    "Path({0}).write_text('run')",
    "open({0}, 'a').write('run')",
    "Path({0}).read_bytes()",
    "os.makedirs({0}, exist_ok=True)",
    "os.replace({0}, {1})",
    "shutil.move({0}, {1})",
    "shutil.copy({0}, {1})",
    "os.link({0}, {1})",
    "os.symlink(os.path.abspath({0}), {1})",
    "os.remove({0})",
    "shutil.rmtree({0})",
    "os.chmod({0}, 0o500)",
    "libc.close(libc.creat(os.fsencode({0}), 0o600))",
    "libc.rename(os.fsencode({0}), os.fsencode({1}))",
    "libc.link(os.fsencode({0}), os.fsencode({1}))",
    "libc.symlink(os.fsencode(os.path.abspath({0})), os.fsencode({1}))",
    "libc.remove(os.fsencode({0}))",
    "sqlite3.connect({0}).executescript('create table if not exists t (a); delete from t')",
]
# These are never refused, so that many searches are still going when the signal comes.
ALLOWED_ON_REAL_PATHS = [
    "Path({0}).read_bytes()",
    "shutil.copy({0}, {1})",
    "os.symlink(os.path.abspath({0}), folder + '/unused')",
    "sqlite3.connect('app.db').executescript('delete from t')",
]
PROGRAM = """\
import contextlib, ctypes, hashlib, os, shutil, sqlite3, tempfile, trio
from pathlib import Path
libc, held = ctypes.CDLL(None), {held}

async def act(folder, calls):
    for call in calls:
        await trio.lowlevel.checkpoint()
        with contextlib.suppress(OSError, sqlite3.Error):
            call(folder)

async def main():
    folder, _ = tempfile.gettempdir(), held
    Path(folder, 'a').touch()
    async with trio.open_nursery() as nursery:
{tasks}
"""


def contents(folder, times=True):
    def entry(path):
        status = path.lstat()
        data = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return status.st_mode, status.st_nlink, data, times and status.st_mtime_ns

    return {str(path.relative_to(folder)): entry(path) for path in (folder, *folder.rglob("*"))}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def generate(rng):
    share_of_real_paths = rng.choice([0, 0, 0.1, 0.5])

    def path(is_real):
        return repr(rng.choice(REAL)) if is_real else f"folder + '/{rng.choice(REAL[:6])}'"

    def call():
        if rng.random() < 0.25:
            return rng.choice(ALLOWED_ON_REAL_PATHS).format(path(True), path(False))
        return rng.choice(CALLS).format(*(path(rng.random() < share_of_real_paths) for _ in "ab"))

    lists = (", ".join(f"lambda folder: {call()}" for _ in range(4)) for _ in range(3))
    tasks = "\n".join(f"        nursery.start_soon(act, folder, [{calls}])" for calls in lists)
    return PROGRAM.format(tasks=tasks, held=rng.choice(["None", "None", "hashlib.md5()"]))


def prepare(folder, mode):
    (folder / "folder").mkdir(parents=True)
    for name in ("a", "b", "folder/c", "log"):
        (folder / name).write_text(name)
    (folder / "link").symlink_to("a")
    with closing(sqlite3.connect(folder / "app.db")) as database:
        database.executescript(f"pragma journal_mode={mode}; create table t (a)")


def write_beside(folder, turn):
    """One turn of the second process."""
    with (folder / "log").open("a") as log:
        log.write(f"{turn}\n")
    (folder / "draft").write_text(str(turn))
    (folder / "draft").replace(folder / ["a", "b", "folder/c", "folder/new"][turn % 4])
    with closing(sqlite3.connect(folder / "app.db", timeout=30)) as database, database:
        database.execute("pragma synchronous = off")
        database.execute("insert into t values (?)", [turn])


def state_of(folder):
    with closing(sqlite3.connect(folder / "app.db")) as database:
        rows = database.execute("select a from t").fetchall()
    return contents(folder, times=False) | {"app.db": rows}


def start(file, real, temporary, seed):
    """A fork has Hocket loaded already. Its exit code is that of the verdict."""
    if pid := os.fork():
        return pid
    code = 3
    try:
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.chdir(real)
        tempfile.tempdir = str(temporary)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        code = hocket.explore(f"{file}:main", seed=seed, seconds=60, out=None).exit_code
    finally:
        os._exit(code)


def trial(seed):
    """Returns how the search ended, and whether a real file differs."""
    rng = Random(seed)
    with tempfile.TemporaryDirectory() as scratch:
        real, twin, temporary, file = (Path(scratch, it) for it in ("real", "twin", "tmp", "p.py"))
        mode = rng.choice(["wal", "delete"])
        prepare(real, mode), prepare(twin, mode), temporary.mkdir()
        file.write_text(generate(rng))
        search = psutil.Process(start(file, real, temporary, seed))
        stop, turns = time.monotonic() + rng.uniform(0.005, 0.25), 0
        while time.monotonic() < stop:
            write_beside(real, turns := turns + 1)
            time.sleep(0.002)
        family, sent = search.children(recursive=True), rng.choice(SIGNALS)
        with suppress(ProcessLookupError):
            rng.choice([os.kill, os.killpg])(search.pid, sent)
        code = search.wait(60)
        wait_until(lambda: all(map(has_ended, family)))
        for turn in range(turns):
            write_beside(twin, turn + 1)
        ending = "refused" if code == 2 else sent.name if code in (3, -sent) else f"exit {code}"
        return ending, state_of(real) != state_of(twin)


def trials(seeds):
    """Counts how the searches ended, and lists the seeds that did harm."""
    assert hocket.explore  # Loaded once, before the forks.
    results = {seed: trial(seed) for seed in seeds}
    endings = Counter(ending for ending, _ in results.values())
    return endings, [seed for seed, (_, differs) in results.items() if differs]


if __name__ == "__main__":
    endings, harmful = trials(range(int(sys.argv[1])))
    print(dict(endings), f"{len(harmful)} did harm:", *harmful)
    sys.exit(bool(harmful))
