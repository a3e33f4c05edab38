"""Every run starts from the same state, or the search is refused by name."""

# ruff: noqa: E501

import importlib
import sys
import textwrap
from functools import partial

import pytest

import hocket
from hocket._engine import owners
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import resolve
from hocket._state import leftovers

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
    "count by halves": ("x = itertools.count(5, 0.5)", "repr(x) == 'count(5, 0.5)'", "next(x)"),
    "exit": ("import atexit, warnings", "True", "atexit.register(int); warnings.catch_warnings()"),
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
    "context variable": ("import contextvars; x = contextvars.ContextVar('x', default=[])", "not x.get()", "x.get().append(1)"),
    "environment": ("", "'HOCKET_LEFT' not in os.environ", "os.environ['HOCKET_LEFT'] = '1'"),
    "empty cache in a global": ("f = functools.lru_cache(lambda: object()); x = [0]", "not f.cache_info().currsize", "x[0] = f()"),
    "patched module": ("import json; dumps = json.dumps", "json.dumps is dumps", "json.dumps = None"),
    "patched class": ("import json; old = json.JSONEncoder.default", "json.JSONEncoder.default is old", "json.JSONEncoder.default = None"),
    "builtin": ("import builtins", "not hasattr(builtins, 'left')", "builtins.left = 1"),
    "redirection": ("", "not isinstance(sys.stderr, io.StringIO)", "contextlib.redirect_stderr(io.StringIO()).__enter__()"),
    "table of a module": ("import mimetypes", "'.left' not in mimetypes.types_map", "mimetypes.types_map['.left'] = ''"),
    "arguments": ("", "'left' not in sys.argv", "sys.argv.append('left')"),
    "modules": ("", "'left' not in sys.modules", "sys.modules['left'] = sys"),
    "limit": ("import csv", "csv.field_size_limit() != 7", "csv.field_size_limit(7)"),
    "decimals": ("import decimal", "decimal.DefaultContext.prec != 7", "decimal.DefaultContext.prec = 7"),
    "thread": ("", "not hasattr(threading.current_thread(), 'left')", "threading.current_thread().left = 1"),
    "type": ("class A: pass\nclass B: pass\nx = A()", "type(x) is A", "x.__class__ = B"),
    "subclasses": ("class A: pass", "not A.__subclasses__()", "type('B', (A,), {})"),
    "object array": ("import numpy; x = numpy.array([[], 1], object)", "not x[0]", "x[0].append(1)"),
    "shape": ("import numpy; x = numpy.zeros(4)", "x.shape == (4,)", "x.resize(2, 2, refcheck=False)"),
    "generator": ("x = (n for n in range(9))", "not x.gi_suspended", "next(x)"),
    "dict iterator": ("x = iter(dict(a=1, b=2))", "x.__length_hint__() == 2", "next(x)"),
    "hash": ("import hashlib; x = hashlib.md5(); old = x.digest()", "x.digest() == old", "x.update(b'a')"),
    "position": ("x = open(__file__); x.read(0)", "x.tell() == 0", "x.read(5)"),
    "descriptor": ("x = os.open(__file__, os.O_RDONLY)", "os.lseek(x, 0, os.SEEK_CUR) == 0", "os.read(x, 5)"),
    "mapping": ("import mmap; x = mmap.mmap(-1, 9)", "not x[0]", "x[0] = 1"),
    "logger": ("x = logging.getLogger('left')", "not x.handlers", "x.addHandler(logging.NullHandler())"),
    "import path": ("", "'left' not in sys.path", "sys.path.append('left')"),
    "setting": ("import socket", "socket.getdefaulttimeout() is None", "socket.setdefaulttimeout(9)"),
    "evicted": ("f = functools.lru_cache(2)(lambda k: object()); x = f(0)", "f(0) is x", "f(1), f(2)"),
}  # fmt: skip
# What is not put back exactly, so that each run needs a fork.
FORKED = {
    *(
        "warm cache",
        "count by halves",
        "cycle",
        "exhausted",
        "range",
        "bytes",
        "database",
        "generator",
    ),
    *("dict iterator", "hash", "position", "descriptor", "mapping", "logger", "import path"),
    *("setting", "evicted", "modules", "limit", "decimals", "thread", "type", "subclasses"),
    *("object array", "shape"),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_change_reaches_neither_the_next_run_nor_the_caller(write, place):
    setup, fresh, change = PLACES[place]
    subject = write(subject=PROGRAM.format(setup=setup, fresh=fresh, change=change))
    result = explore(subject.main)
    assert result.verdict == "passed", result.report()
    assert ("differed" in result.message) == (place == "descriptor")  # The rest are seen.
    assert result.forked == (place in FORKED)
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
    assert importlib.import_module("service").SERVICE.connection is None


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
    with open_harness(resolve(subject.main), Settings()) as harness:
        reached = harness.leftovers.reach.objects
    assert id(subject.SEEN[0]) in reached
    assert id(subject.TABLE[0]) not in reached


def test_with_no_fork_what_cannot_be_undone_is_refused_by_name(write, monkeypatch):
    monkeypatch.setattr("hocket._execute.confining.CAN_FORK", False)
    subject = write(
        subject="""\
        POOL = {"ids": (n for n in range(9))}
        async def main():
            next(POOL["ids"], None), next(POOL["ids"], None)
        """
    )
    result = explore(subject.main)
    assert result.verdict == "refused"
    assert "changes subject.POOL['ids']" in result.message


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


def test_only_what_cannot_be_seen_into_costs_a_fork_for_each_run(write):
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
    assert (prove(subject.plain).forked, prove(subject.main).forked) == (False, True)


def test_an_import_leads_into_a_module_and_an_attribute_of_its_name_does_not():
    def importing():
        import json

        return json

    async def main(role=None):
        return importing() and role and role.shlex

    with open_harness(resolve(main), Settings()) as harness:
        reached = harness.leftovers.reach.objects
    assert id(sys.modules["json"]) in reached
    assert id(sys.modules["shlex"]) not in reached


def test_a_rare_change_to_one_of_many_functions_is_put_back(write):
    subject = write(
        subject="""
        import hocket
        def new(n):
            def function(limit=n): ...
            function.calls = 0
            return function
        FUNCTIONS = [new(n) for n in range(2_000)]
        async def main():
            seen = FUNCTIONS[77].calls, [it.__defaults__ for it in FUNCTIONS[-2:]]
            FUNCTIONS[77].calls += hocket.choose(range(6)) == hocket.choose(range(6)) == 3
            return seen
        """
    )
    for search in (partial(explore, runs=400), prove):
        assert set(search(subject.main).outcomes) == {"(0, [(1998,), (1999,)])"}


def test_a_string_that_names_a_module_does_not_open_all_of_it(write):
    subject = write(
        subject="import sys\n__import__('store')\nasync def main(): getattr(main, 'store', None)",
        store="TABLE = [[]]",
    )
    with open_harness(resolve(subject.main), Settings()) as harness:
        assert id(sys.modules["store"].TABLE) not in harness.leftovers.reach.objects


def test_what_a_relative_import_in_a_function_gives_is_put_back(write, tmp_path):
    (tmp_path / "shop").mkdir()
    subject = write(
        **{
            "shop/__init__": "",
            "shop/stock": "ITEMS = []",
            "shop/till": "async def main():\n from .stock import ITEMS\n assert not ITEMS\n ITEMS.append(1)",
        },
        subject="import shop.stock\nfrom shop.till import main",
    )
    result = prove(subject.main)
    assert (result.verdict, result.forked) == ("proved", False)


def test_an_attribute_that_is_set_on_pytest_counts_in_a_state(write):
    subject = write(
        subject="""
        import pytest, trio
        async def work(me):
            for _ in range(4):
                pytest.at = pytest.at + 1 if "cbaabccbacba"[pytest.at % 12] == me else -99
                await trio.lowlevel.checkpoint()
        async def main():
            pytest.at = 0
            async with trio.open_nursery() as nursery:
                for me in "abc":
                    nursery.start_soon(work, me)
            assert pytest.at != 12
        """
    )
    assert prove(subject.main).verdict == "failed"
