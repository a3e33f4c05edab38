"""Pools, caches, limiters, locks and queues of public libraries, in their newest releases."""

import asyncio
import threading
from functools import partial
from pkgutil import resolve_name

from hocket import Earlier

NONE, KEYS = [()], [("a",), ("b",), ("c",)]
PAIRS = [(key, value) for value in (1, 2) for key in "abc"]
MAPPING = {"__setitem__": PAIRS, "__getitem__": KEYS, "__delitem__": KEYS, "__contains__": KEYS}
CACHE = {"set": PAIRS, "get": KEYS, "add": PAIRS, "delete": KEYS}
LOCK = {"acquire": NONE, "release": NONE}
QUEUE = {"put": [(1,), (2,)], "get": NONE}
ON_ASYNCIO = {"loop": "asyncio", "faults": "cancel"}


def case(name, operations, *arguments, options=None, then=lambda it: it, **keywords):
    """The object is `then(name(*arguments, **keywords))`."""

    def prepare():
        make = partial(resolve_name(name), *arguments, **keywords)
        return lambda: then(make()), operations, options or {}

    return prepare


def call(function, key):
    return function(key)


async def call_async(function, key):
    return await function(key)


async def doubled(key):
    await asyncio.sleep(0)
    return key * 2


def add_under(name):
    def add(shared):
        with getattr(shared[0], name)():
            shared[1] = (seen := shared[1]) + abs(1)
            return seen

    return add


async def add_under_writer_lock(shared):
    async with shared[0].writer_lock:
        seen = shared[1]
        await asyncio.sleep(0)
        shared[1] = seen + 1
        return seen


def with_a_count(lock):
    return [lock, 0]


def memoized():
    tools = resolve_name("cachetools")

    def factory():
        cache = tools.LRUCache(2)
        return tools.cached(cache, lock=threading.Lock())(lambda key: [key])

    return factory, {call: KEYS}, {}


def django_cache():
    resolve_name("django.conf:settings").configure()
    kind = resolve_name("django.core.cache.backends.locmem:LocMemCache")

    def factory():
        (cache := kind("shared", {})).clear()
        return cache

    return factory, CACHE | {"incr": KEYS}, {}


def gauge_value(gauge):
    return gauge.collect()[0].samples[0].value


def give_back(_, connection):
    connection.close()


def receiver(_):
    return "received"


class Connection:
    def rollback(self): ...

    def close(self): ...


def failing_call(breaker):
    return breaker.call(int, "no number")


CASES = {
    "cachetools.cached": ("cachetools", memoized),
    "async_lru.alru_cache": (
        "async-lru",
        case(
            "async_lru:alru_cache",
            {call_async: KEYS},
            2,
            then=lambda it: it(doubled),
            options=ON_ASYNCIO,
        ),
    ),
    "aiocache.SimpleMemoryCache": (
        "aiocache",
        case(
            "aiocache:SimpleMemoryCache", CACHE | {"increment": KEYS}, options={"loop": "asyncio"}
        ),
    ),
    "cacheout.LRUCache": ("cacheout", case("cacheout:LRUCache", CACHE, maxsize=2)),
    "cachelib.SimpleCache": ("cachelib", case("cachelib:SimpleCache", CACHE | {"inc": KEYS})),
    "boltons LRU": (
        "boltons",
        case("boltons.cacheutils:LRU", MAPPING | {"setdefault": PAIRS, "__len__": NONE}, 2),
    ),
    "jinja2 LRUCache": (
        "jinja2",
        case("jinja2.utils:LRUCache", MAPPING | {"setdefault": PAIRS}, 2),
    ),
    "urllib3 RecentlyUsedContainer": (
        "urllib3",
        case("urllib3._collections:RecentlyUsedContainer", MAPPING, 2),
    ),
    "expiringdict.ExpiringDict": (
        "expiringdict",
        case("expiringdict:ExpiringDict", MAPPING | {"pop": KEYS}, 2, 10**7),
    ),
    "django LocMemCache": ("django", django_cache),
    "sqlalchemy QueuePool": (
        "sqlalchemy",
        case(
            "sqlalchemy.pool:QueuePool",
            {"connect": NONE, give_back: [(Earlier("connect"),)]},
            lambda: Connection(),
            pool_size=1,
            max_overflow=1,
        ),
    ),
    "aiolimiter.AsyncLimiter": (
        "aiolimiter",
        case(
            "aiolimiter:AsyncLimiter",
            {"acquire": NONE, "has_capacity": NONE},
            2,
            10**9,
            options=ON_ASYNCIO,
        ),
    ),
    "limits MemoryStorage": (
        "limits",
        case(
            "limits.storage:MemoryStorage",
            {"incr": [("a", 10**7)], "get": [("a",)], "clear": [("a",)]},
        ),
    ),
    "pybreaker.CircuitBreaker": (
        "pybreaker",
        case("pybreaker:CircuitBreaker", {failing_call: NONE, "close": NONE}, 2, 10**7),
    ),
    "anyio.CapacityLimiter": ("anyio", case("anyio:CapacityLimiter", LOCK, 1, options=ON_ASYNCIO)),
    "aiologic.Semaphore": (
        "aiologic",
        case("aiologic:Semaphore", {"green_acquire": NONE, "green_release": NONE}, 1),
    ),
    "aiorwlock.RWLock": (
        "aiorwlock",
        case(
            "aiorwlock:RWLock", {add_under_writer_lock: NONE}, then=with_a_count, options=ON_ASYNCIO
        ),
    ),
    "fasteners.ReaderWriterLock": (
        "fasteners",
        case("fasteners:ReaderWriterLock", {add_under("write_lock"): NONE}, then=with_a_count),
    ),
    "readerwriterlock RWLockFair": (
        "readerwriterlock",
        case(
            "readerwriterlock.rwlock:RWLockFair", {add_under("gen_wlock"): NONE}, then=with_a_count
        ),
    ),
    "tricycle.RWLock": (
        "tricycle",
        case(
            "tricycle:RWLock",
            dict.fromkeys(("acquire_read", "acquire_write", "release"), NONE),
            options={"faults": "cancel"},
        ),
    ),
    "janus.Queue": (
        "janus",
        case("janus:Queue", QUEUE, 1, then=lambda it: it.async_q, options=ON_ASYNCIO),
    ),
    "prometheus_client.Gauge": (
        "prometheus-client",
        case(
            "prometheus_client:Gauge",
            {"inc": NONE, "set": [(5,)], gauge_value: NONE},
            "g",
            "",
            registry=None,
        ),
    ),
    "blinker.Signal": (
        "blinker",
        case(
            "blinker:Signal", {"connect": [(receiver,)], "disconnect": [(receiver,)], "send": NONE}
        ),
    ),
}
