"""Every run starts from the same state, or the search is refused by name."""

# ruff: noqa: E501

import importlib
import os
import sys
import textwrap
from functools import partial

import pytest

import hocket
from hocket._observe.state import files, leftovers, owners

explore = partial(hocket.explore, seed=1, runs=30, out=None)
prove = partial(hocket.prove, seed=1, out=None)

PROGRAM = """\
import array, collections, contextlib, functools, io, itertools, logging, os, pathlib, queue
import shutil, sqlite3, sys, threading, types, unittest.mock, weakref
import hocket, trio
{setup}
async def main():
    await trio.lowlevel.checkpoint()
    assert {fresh}
    {change}
def is_fresh():
    return {fresh}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes modules, and imports the one called `subject`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    names = []

    def write(**sources):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
            names.append(name)
        importlib.invalidate_caches()
        return importlib.import_module("subject")

    yield write
    for name in names:
        sys.modules.pop(name, None)


# The set-up, what holds until a run has changed it, and the change.
PLACES = {
    "global": ("x = 0\ndef f():\n global x; x += 1", "x == 0", "f()"),
    "new global": ("", "'x' not in globals()", "globals()['x'] = 1"),
    "computed name": ("xy = []", "not globals()['x' + chr(121)]", "eval('x' + chr(121)).append(1)"),
    "nested": ("x = {'a': ([{1}],)}", "x['a'][0][0] == {1}", "x['a'][0][0].add(2)"),
    "equal value": ("x = [1]", "x[0] is not True", "x[0] = True"),
    "order": ("x = dict(a=0, b=0)", "list(x) == ['a', 'b']", "x['a'] = x.pop('a')"),
    "ordered": ("x = collections.OrderedDict(a=0, b=0)", "[*x][0] == 'a'", "x.move_to_end('a')"),
    "class": ("class C: n = 0", "C.n == 0", "C.n += 1"),
    "base class": ("class B: n = []\nclass C(B): pass", "not C.n", "C().n.append(1)"),
    "slot": ("class C: __slots__ = 'a',\nx = C()", "not hasattr(x, 'a')", "x.a = 1"),
    "subclass": ("class C(list): a = 0\nx = C()", "not (x or x.a)", "x.a = 1; x.append(1)"),
    "namespace": ("x = types.SimpleNamespace(a=0)", "not x.a", "x.a = 1"),
    "default": ("def f(x=[]): return x", "not f()", "f().append(1)"),
    "keyword default": ("def f(*, x={}): return x", "not f()", "f()[1] = 1"),
    "function attribute": ("def f(): pass\nf.n = 0", "not f.n", "f.n += 1"),
    "cell": ("def g(n):\n def f(d):\n  nonlocal n; n += d; return n\n return f\nf = g(0)", "not f(0)", "f(1)"),
    "decorated": ("@contextlib.contextmanager\ndef f(x=[]): yield x", "not f().__enter__()", "f().__enter__().append(1)"),
    "partial": ("f = functools.partial(lambda x: x, [])", "not f()", "f().append(1)"),
    "bound method": ("f = [].append", "not f.__self__", "f(1)"),
    "cache": ("f = functools.cache(lambda: [])", "not f()", "f().append(1)"),
    "bounded cache": ("f = functools.lru_cache(lambda: [])", "not f()", "f().append(1)"),
    "warm cache": ("f = functools.lru_cache(lambda k: []); f(0)", "not (f(0) or f(1))", "f(0).append(1); f(1).append(1)"),
    "count": ("x = itertools.count(5)", "repr(x) == 'count(5)'", "next(x)"),
    "cycle": ("f = itertools.cycle('abc').__next__", "f() == 'a'", "f(), f(), f()"),
    "exhausted": ("x = iter([1, 2])", "x.__length_hint__() == 2", "list(x)"),
    "range": ("x = map(str, range(9))", "next(x) == '0'", "list(x)"),
    "deque": ("x = collections.deque([1], 1)", "x[0] == 1", "x.append(2)"),
    "bytes": ("x = bytearray(b'a'), array.array('i', [1])", "len(x[0]) == len(x[1]) == 1", "x[0].append(1); x[1].append(1)"),
    "text": ("x = io.StringIO('a'), io.BytesIO()", "not (x[0].tell() or x[1].getvalue())", "x[0].read(); x[1].write(b'a')"),
    "lock": ("x = threading.Lock()", "not x.locked()", "x.acquire()"),
    "recursive lock": ("x = threading.RLock()", "not x._is_owned()", "x.acquire(); x.acquire()"),
    "thread-local": ("x = threading.local()", "not vars(x)", "x.a = 1"),
    "queues": ("x = queue.Queue(), queue.SimpleQueue()", "x[0].empty() and x[1].empty()", "x[0].put(1); x[1].put(1)"),
    "weak": ("class C: pass\nk = C(); x = weakref.WeakKeyDictionary()", "not x", "x[k] = 1"),
    "mock": ("x = unittest.mock.MagicMock()", "not (x.f.called or x.__len__.called)", "x.f(); len(x)"),
    "trio.Lock": ("x = trio.Lock()", "not x.locked()", "await x.acquire()"),
    "trio.Event": ("x = trio.Event()", "not x.is_set()", "x.set()"),
    "channel": ("s, r = trio.open_memory_channel(1)", "not r.statistics().current_buffer_used", "await s.send(1); s.close()"),
    "database": ("x = sqlite3.connect(':memory:'); x.execute('create table t (a)')", "not x.execute('select * from t').fetchall()", "x.execute('insert into t values (1)'); x.commit()"),
    "database file": ("", "not os.path.exists('a')", "x = sqlite3.connect('a'); x.execute('create table t (a)'); x.close()"),
    "context variable": ("import contextvars; x = contextvars.ContextVar('x', default=[])", "not x.get()", "x.get().append(1)"),
    "environment": ("", "'HOCKET_LEFT' not in os.environ", "os.environ['HOCKET_LEFT'] = '1'"),
    "new file": ("", "not os.path.exists('a')", "os.makedirs('a/b'); await trio.Path('a/b/c').write_text('')"),
    "old file": ("p = pathlib.Path('a'); p.write_text('1')", "p.read_text() == '1'", "pathlib.Path('b').write_text('2'); os.replace('b', p)"),
    "removed tree": ("os.makedirs('a/b'); pathlib.Path('a/b/c').touch()", "os.path.exists('a/b/c')", "shutil.rmtree('a')"),
    "moved tree": ("os.mkdir('a'); pathlib.Path('a/c').touch()", "os.path.exists('a/c') and not os.path.exists('b')", "os.rename('a', 'b'); os.remove('b/c')"),
}  # fmt: skip


@pytest.mark.parametrize("place", PLACES)
def test_a_change_is_undone_between_runs_and_after_the_search(write, place):
    setup, fresh, change = PLACES[place]
    subject = write(subject=PROGRAM.format(setup=setup, fresh=fresh, change=change))
    result = explore(subject.main)
    assert result.verdict == "passed", result.report()
    assert subject.is_fresh()


RACE = """
import trio

class Service:
    connection = None

    async def start(self):
        await trio.lowlevel.checkpoint()
        self.connection = "open"

    async def query(self):
        await trio.lowlevel.checkpoint()
        await trio.lowlevel.checkpoint()
        return self.connection.upper()

SERVICE = Service()

async def main():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(SERVICE.start)
        nursery.start_soon(SERVICE.query)
"""


def test_the_first_run_does_not_hide_a_race_from_the_rest(write, monkeypatch):
    subject = write(subject=RACE)
    failure = prove(subject.main).failure
    assert hocket.replay(failure.details, subject.main).verdict == "failed"
    monkeypatch.setattr(leftovers.Leftovers, "undo", lambda _: None)
    assert prove(subject.main).verdict == "proved"


@pytest.mark.parametrize("installed", [False, True])
@pytest.mark.parametrize(
    "source",
    [
        "from service import main",
        "import service\nasync def main(): await service.main()",
        "async def main():\n import service\n await service.main()",
    ],
)
def test_state_is_found_wherever_its_module_lives(write, tmp_path, monkeypatch, source, installed):
    if installed:
        monkeypatch.setattr(owners, "_INSTALLED", (str(tmp_path / "service.py"),))
    subject = write(subject=source, service=RACE)
    assert prove(subject.main).verdict == "failed"
    assert sys.modules["service"].SERVICE.connection is None


def test_a_module_that_registers_itself_is_imported_by_each_run(write):
    subject = write(
        plugin="import subject\nsubject.REGISTRY.append('plugin')",
        subject="""
        REGISTRY = []
        async def main():
            assert not REGISTRY
            import plugin
            assert REGISTRY == ["plugin"]
        """,
    )
    assert explore(subject.main).verdict == "passed"
    assert ("plugin" in sys.modules, subject.REGISTRY) == (False, [])


@pytest.mark.parametrize("search", [partial(explore, runs=400), prove])
def test_a_rare_change_to_a_large_table_misleads_no_run(write, search):
    subject = write(
        subject="""
        import hocket
        TABLE = [[0] for _ in range(5_000)]
        async def main():
            seen = TABLE[77][0]
            if hocket.choose(range(6)) == hocket.choose(range(6)) == 3:
                TABLE[77][0] += 1
                return "changed"
            return seen
        """
    )
    assert set(search(subject.main).outcomes) == {"0", "'changed'"}
    assert subject.TABLE[77] == [0]


def test_a_change_that_later_runs_reverse_is_no_false_alarm(write):
    subject = write(
        subject="""
        import hocket
        TABLE = [[False] for _ in range(5_000)]
        async def main():
            TABLE[77][0] ^= (flips := hocket.choose((False, True)))
            return TABLE[77][0] == flips
        """
    )
    assert explore(subject.main).outcomes == {"True": 2}
    for runs in range(29, 34):  # With these options, the search does not stop early.
        result = explore(subject.main, runs=runs, strategy="random", keep_going=True)
        assert result.outcomes == {"True": runs}
    assert prove(subject.main).outcomes == {"True": 2}


def test_what_no_code_mentions_is_not_walked(write):
    subject = write(subject="TABLE, SEEN = [[]], [[]]\nasync def main(): SEEN.append(1)")
    with hocket._core.Patches() as patches:
        reached = leftovers.Leftovers({"main": subject.main}, patches).reach.objects
    assert id(subject.SEEN[0]) in reached
    assert id(subject.TABLE[0]) not in reached


@pytest.mark.parametrize("numbers", ["range(10**6)", "[1]"])
def test_what_cannot_be_undone_is_refused_with_its_name_and_line(write, numbers):
    subject = write(
        subject=f"""\
        POOL = {{"ids": (n for n in {numbers})}}
        async def main():
            next(POOL["ids"], None), next(POOL["ids"], None)
        """
    )
    result = explore(subject.main)
    assert result.verdict == "refused"
    assert "changed subject.POOL['ids'] at subject.py:3" in result.message


def test_a_librarys_own_state_is_no_reason_to_refuse(write, tmp_path, monkeypatch):
    monkeypatch.setattr(owners, "_INSTALLED", (str(tmp_path / "library.py"),))
    subject = write(
        subject="import library\nasync def main(): library.work()",
        library="""
        import logging, re
        LOG, IDS = logging.getLogger("library"), (n for n in range(10**6))
        def work():
            import colorsys
            LOG.info("%s", next(IDS), re.compile("a+b"))
        """,
    )
    assert prove(subject.main).verdict == "proved"


def test_the_verdict_names_what_cannot_be_seen_into(write):
    subject = write(
        subject="""
        import abc, collections, dataclasses, enum, zlib
        PACKER = zlib.compressobj()
        class Base(abc.ABC): pass
        Colour, Pair = enum.Enum("Colour", "red"), collections.namedtuple("Pair", "a")
        @dataclasses.dataclass
        class Point:
            x: int = 0
        async def plain(): return Base(), Colour.red, Pair(1), Point()
        async def main(): PACKER.compress(b"")
        """
    )
    assert not prove(subject.plain).assumes
    assert prove(subject.main).assumes[0].endswith("these types: Compress")


def test_pytests_own_folders_stay_even_if_mkdir_is_wrapped(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(os, "mkdir", lambda *args, mkdir=os.mkdir: mkdir(*args))

    async def program():
        tmp_path_factory.mktemp("stays")

    assert explore(program, runs=1).verdict == "passed"
    assert (tmp_path_factory.getbasetemp() / "stays0").is_dir()


def test_a_file_too_large_to_copy_is_refused_before_it_is_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_COPY", 2)
    (path := tmp_path / "large").write_text("data")

    async def program():
        path.write_text("")

    assert f"it changes {os.path.realpath(path)} at test_leftovers.py" in explore(program).message
    assert path.read_text() == "data"
