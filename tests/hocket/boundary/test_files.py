"""No run changes a real file, and each finds its temporary folder empty."""

import logging
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

import hocket
from hocket._boundary.rules import REMOVES, REPLACES, UPDATES, WRITES, Forbidden, Rules
from hocket._world import databases
from tests.hocket.boundary.trials import contents

explore = partial(hocket.explore, seed=1, runs=10, out=None)

IN_PYTHON = [
    "open('data', 'w')",
    "open('data', 'a')",
    "open('data', 'r+')",
    "open('new', 'x')",
    "io.FileIO('data', 'w')",
    "os.open('data', os.O_RDONLY | os.O_TRUNC)",
    "await trio.Path('data').write_text('')",
    "os.truncate('data', 0)",
    "os.remove('data')",
    "os.remove('link')",
    "os.chmod('data', 0)",
    "os.chmod(os.open('data', os.O_RDONLY), 0)",
    "os.utime('data', (1, 1))",
    "os.mkdir('new')",
    "os.mkfifo('new')",
    "os.symlink('data', 'new')",
    "os.rename('data', 'new')",
    "os.unlink('inner', dir_fd=os.open('folder', os.O_RDONLY))",
    "shutil.rmtree('folder', ignore_errors=True)",
    "shutil.move('data', tempfile.mkdtemp())",
    "os.replace(tempfile.mkstemp()[1], 'data')",
    "tempfile.mkstemp(dir='.')",
    "os.link('data', tempfile.mkdtemp() + '/a')",
    "os.symlink(os.path.abspath('data'), a := tempfile.mkdtemp() + '/a'); open(a, 'w')",
    "open(tempfile.gettempdir() + '/..' * 30 + os.path.abspath('data'), 'w')",
    "sqlite3.connect('new')",
    "socket.socket(socket.AF_UNIX).bind('new')",
    "with contextlib.suppress(BaseException): open('data', 'w')",
]
IN_C = [
    "libc.fopen(b'data', b'w')",
    "libc.creat(b'new', 0o600)",
    "libc.unlink(b'data')",
    "libc.rename(b'data', b'new')",
    "libc.truncate(b'link', 0)",
    "libc.mkdir(b'new', 0o700)",
    "libc.fchmod(libc.open(b'data', 0), 0)",
    "libc.utimensat(-100, b'data', None, 0)",
    "libc.unlinkat(libc.open(b'folder', 0), b'inner', 0)",
    "libc.fopen(b'/proc/self/fd/%d' % libc.open(b'data', 0), b'w')",
    "await trio.to_thread.run_sync(libc.unlink, b'data')",
    "sqlite3.connect(':memory:').execute(\"vacuum into 'new'\")",
]
HELD = [
    ("x = open('data', 'a')", "x.write('more')"),
    ("x = open('data', 'r+b', buffering=0)", "x.truncate(0)"),
    ("x = os.open('data', os.O_RDWR)", "os.pwrite(x, b'a', 0)"),
    ("import mmap; x = open('data', 'r+b')", "mmap.mmap(x.fileno(), 0)"),
]


@pytest.fixture
def files(real):
    """They are checked afterwards, to the last time stamp."""
    (real / "folder").mkdir()
    for name in ("data", "folder/inner"):
        (real / name).write_text("precious")
    (real / "link").symlink_to("data")
    before = contents(real)
    yield
    assert contents(real) == before


def assert_refused_by_name(result, real):
    assert result.verdict == "refused", result.report()
    assert f"the real path {real}" in result.message


@pytest.mark.parametrize("change", IN_PYTHON + IN_C)
def test_a_change_is_refused_by_name_before_it_is_made(program, files, real, change):
    assert_refused_by_name(result := explore(program(change)), real)
    assert "subject.py:" in result.message or "await" in change or "vacuum" in change


@pytest.mark.parametrize("change", IN_PYTHON)
def test_python_is_held_to_that_without_the_kernel(program, files, real, change, no_kernel):
    assert_refused_by_name(explore(program(change)), real)


def test_without_the_kernel_c_code_is_not_and_the_verdict_says_so(program, real, no_kernel):
    result = explore(program("libc.mkdir(b'new', 0o700)"))
    assert (real / "new").exists()
    assert "The kernel did not enforce that, as this is a test" in result.report()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(("setup", "change"), HELD)
def test_nor_does_a_run_write_through_an_older_descriptor(program, files, real, setup, change):
    assert_refused_by_name(explore(program(change, setup)), real)


@pytest.mark.parametrize("name", ["data", "data-shm"])
def test_a_mapped_file_is_private(program, real, name):
    (real / name).write_text("precious")
    setup = f"import mmap\nx = mmap.mmap(os.open('{name}', os.O_RDWR), 0)"
    main = program("assert x[:1] == b'p'; x[:1] = b'x'; x.flush()", setup)
    assert explore(main).verdict == "passed"
    assert (real / name).read_text() == "precious"


def test_a_device_may_be_opened_and_not_replaced():
    rules = Rules([], [])
    assert not rules.check_change(os.devnull, WRITES)
    for effect in (REMOVES, REPLACES, UPDATES):
        with pytest.raises(Forbidden):
            rules.check_change(os.devnull, effect)


def test_what_the_caller_has_yet_to_flush_is_written_once(program, real):
    main = program("x.write('row')", "x = open('out', 'a'); x.write('header')")
    with main.__globals__["x"]:
        assert explore(main, allow="out").verdict == "passed"
    assert (real / "out").read_text().replace("row", "") == "header"


def test_a_finalizer_between_two_runs_is_refused(program, files, real):
    setup = """
    class Late:
        def __del__(self):
            libc.unlink(b'data')
    """
    main = program("x = Late(); x.cycle = x; await busy(5, 5)", setup)
    assert_refused_by_name(explore(main, runs=1_000), real)


def test_calls_that_would_change_nothing_work_as_ever(program, files):
    main = program("""
        os.makedirs('folder', exist_ok=True)
        Path('absent').unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            open('absent/inner', 'w')
        assert libc.mkdir(b'folder', 0) == -1 and ctypes.get_errno() == 17
        Path(os.devnull).write_text('')
        Path(f'/proc/self/fd/{os.pipe()[1]}').write_text('')
        return Path('link').read_text()
    """)
    assert explore(main).outcomes == {"'precious'": 1}


@pytest.mark.parametrize("setup", ["", "import hashlib; x = hashlib.md5()"], ids=["", "forked"])
@pytest.mark.parametrize(
    "change",
    [
        "os.makedirs(folder + '/a/b'); os.chmod(folder + '/a', 0)",
        "libc.mkdir(os.environb[b'TMPDIR'] + b'/a', 0)",
        "os.symlink(os.getcwd(), folder + '/a')",
        "os.rmdir(folder); os.symlink(os.getcwd(), folder)",
        "sqlite3.connect(folder + '/a').execute('create table t (a)')",
    ],
)
def test_each_run_has_an_empty_temporary_folder(
    program, files, change, setup, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := tmp_path / "temporary"))
    temporary.mkdir()
    body = f"assert not os.listdir(folder := tempfile.gettempdir())\n{change}\nawait busy()"
    result = explore(program(body + "; x" * bool(setup), setup))
    assert (result.verdict, result.runs, result.forked) == ("passed", 10, bool(setup))
    assert not os.listdir(temporary)


def test_an_allowed_folder_is_changed_and_nothing_is_undone(program, real):
    (real / "out").mkdir()
    main = program("""
        with open('out/count', 'a') as file:
            file.write('.')
        libc.mkdir(b'out/from_c', 0o700)
        assert hocket.choose(range(9))
    """)
    result = explore(main, allow="out", out=real.parent)
    assert (real / "out/from_c").is_dir() and len((real / "out/count").read_text()) > result.runs
    assert "allow=['out']" in result.report() or "--allow out" in result.report()
    assert hocket.replay(result.failure.trace).verdict == "refused"
    assert hocket.replay(result.failure.trace, allow="out").verdict == "failed"
    assert_refused_by_name(explore(main, allow="ou"), real)


def test_an_allowed_file_is_not_moved_where_it_would_be_removed(program, files):
    result = explore(program("os.rename('data', tempfile.mkdtemp() + '/a')"), allow=".")
    assert "into a temporary folder" in result.message


@pytest.mark.parametrize("allow", ["", 3, [None], "a\0"])
def test_a_bad_allowance_is_refused(program, allow):
    assert "allow takes paths" in explore(program("pass"), allow=allow).message


@pytest.mark.parametrize("in_the_run", [False, True])
@pytest.mark.parametrize(
    "handler",
    [
        "logging.FileHandler('log')",
        "logging.FileHandler('log', 'w', delay=True)",
        "logging.handlers.RotatingFileHandler('log', maxBytes=20, backupCount=1)",
        "listening(logging.FileHandler('log'))",
    ],
)
def test_logs_are_added_to_and_lose_nothing(program, real, handler, in_the_run):
    (real / "log").write_text("old\n")
    setup = """
    import logging.handlers, queue
    def listening(handler):
        global stop
        (listener := logging.handlers.QueueListener(queue.Queue(), handler)).start()
        stop = listener.stop
        return logging.handlers.QueueHandler(listener.queue)
    stop = int
    """
    make = f"(log := logging.Logger('')).addHandler({handler})\n"
    body = "log.error('new'); await busy()"
    main = program(make + body + "; stop()", setup) if in_the_run else program(body, setup + make)
    result = explore(main)
    main.__globals__["stop"]()
    logging.shutdown([it for it in logging._handlerList if str(real) in repr(it())])
    assert result.verdict == "passed", result.report()
    assert (real / "log").read_text().startswith("old\n" + "new\n" * 10)
    assert os.listdir(real) == ["log"]


@pytest.mark.parametrize("mode", ["w", "x"])
def test_a_log_that_must_begin_empty_is_refused(program, real, mode):
    main = program(
        f"logging.FileHandler('log', '{mode}').close(); assert not Path('log').read_text()"
    )
    assert "the real " in explore(main).message


# What another process has done to the database, and is still doing.
OWNERS = {
    "delete": "database.close()",
    "wal": "database.close()",
    "wal, in use": "",
    "wal, after a crash": "os.unlink('app.db-shm')",
    "delete, locked": "database.execute('begin exclusive')",
    "delete, half written": (
        "database.execute('pragma cache_size = 1');"
        "database.executemany('insert into t values (?)', [(5,)] * 9_000)"
    ),
}


@pytest.fixture(params=OWNERS)
def database(request, real):
    def files():
        return {it: it.endswith("-shm") or Path(it).read_bytes() for it in os.listdir()}

    mode = request.param.partition(",")[0]
    script = f"""
import os, sqlite3, sys
database = sqlite3.connect('app.db')
database.executescript('pragma journal_mode={mode}; create table t (a); insert into t values (1)')
{OWNERS[request.param]}
print(flush=True)
sys.stdin.read()
"""
    with Popen([sys.executable, "-c", script], stdin=PIPE, stdout=PIPE) as owner:
        owner.stdout.readline()
        before = files()
        yield
        assert files() == before


@pytest.mark.parametrize("name", ["'app.db'", "Path('app.db')", "'file:app.db?mode=rw', uri=True"])
def test_each_run_has_its_own_copy_of_a_real_database(program, database, name):
    main = program(f"""
        with contextlib.closing(sqlite3.connect({name})) as first, first:
            first.execute('insert into t values (2)')
        await busy()
        return sqlite3.connect('app.db').execute('select sum(a) from t').fetchone()
    """)
    assert explore(main).outcomes == {"(3,)": 10}


AT_EASE = pytest.mark.parametrize("database", list(OWNERS)[:3], indirect=True)


@AT_EASE
def test_a_large_database_is_read_where_it_is(program, database, real, monkeypatch):
    monkeypatch.setattr(databases, "LARGEST_COPY", 0)
    main = program(
        "return sqlite3.connect('app.db').execute(SQL[0]).fetchone()", "SQL = ['select a from t']"
    )
    assert explore(main).outcomes == {"(1,)": 1}
    main.__globals__["SQL"][0] = "delete from t"
    assert_refused_by_name(explore(main), real)


@AT_EASE
@pytest.mark.parametrize("used", ["", "x.execute('select a from t').fetchall()"])
def test_a_connection_from_before_the_search_has_a_copy_too(program, database, used):
    body = """
        x.execute('insert into t values (2)')
        x.commit()
        await busy()
        return x.execute('select sum(a) from t').fetchone()
    """
    main = program(body, f"x = sqlite3.connect('app.db'); {used}")
    with closing(main.__globals__["x"]):
        assert explore(main).outcomes == {"(3,)": 10}


@pytest.mark.parametrize(
    ("other", "largest"),
    [("y", 2**20), ("sqlite3.connect('app.db')", 2**20), ("open('app.db'); x", 2**20), ("x", 0)],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_write_that_another_connection_would_miss_is_refused(
    program, real, other, largest, monkeypatch
):
    with closing(sqlite3.connect("app.db")) as first:
        first.execute("create table t (a)")
    monkeypatch.setattr(databases, "LARGEST_COPY", largest)
    body = f"x.executescript('insert into t values (1)'); {other}.execute('select a from t')"
    main = program(body, "x, y = sqlite3.connect('app.db'), sqlite3.connect('app.db')")
    before = contents(real)
    assert_refused_by_name(explore(main), real)
    assert contents(real) == before


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_connection_keeps_its_own_lock_and_a_reader_stays_one(program, real, mode):
    setup = f"""
    x = sqlite3.connect('app.db')
    x.executescript('pragma locking_mode = exclusive; pragma journal_mode = {mode}')
    x.executescript('create table t (a); insert into t values (1)')
    sqlite3.connect('other.db').executescript('create table t (a)').connection.close()
    y = sqlite3.connect('file:other.db?mode=ro', uri=True)
    """
    body = """
        with contextlib.suppress(sqlite3.OperationalError):
            return y.execute('insert into t values (1)')
        return x.execute('select a from t').fetchone()
    """
    main = program(body, setup)
    with closing(main.__globals__["x"]), closing(main.__globals__["y"]):
        before = contents(real)
        assert explore(main).outcomes == {"(1,)": 1}
        assert contents(real) == before


def test_a_file_that_is_no_database_fails_where_it_really_would(program, files):
    main = program("""
        x = sqlite3.connect('data')
        with contextlib.suppress(sqlite3.DatabaseError):
            return x.execute('select a from t')
    """)
    assert explore(main).outcomes == {"None": 1}


def test_an_allowed_database_may_have_its_journal(program, real):
    main = program("sqlite3.connect('app.db').executescript('create table if not exists t (a)')")
    assert explore(main, allow="app.db").verdict == "passed"
    assert (real / "app.db").stat().st_size
