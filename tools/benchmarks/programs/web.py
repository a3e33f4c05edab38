"""Ten races in the handlers of Starlette, served by Hypercorn and called through httpx.

Each class's `handle` is called twice at once, and then `holds`. `# race` marks the two lines.
"""

import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from importlib import import_module

import anyio
import httpx
import sniffio
from hypercorn.config import Config
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route


async def elsewhere():
    """Stands for a call to another service."""
    await anyio.sleep(0.001)


class Shop:
    def __init__(self, folder):
        self.folder = folder
        self.count, self.stock, self.token = 0, 1, None
        self.users, self.cache, self.log, self.jobs = set(), {}, [], ["job"]
        self.profile, self.lock = {"name": "", "mail": ""}, anyio.Lock()
        self.sql("create table stock as select 1 as n")

    def sql(self, text):
        with closing(sqlite3.connect(f"{self.folder}/db")) as db, db:
            return db.execute(text).fetchall()


class Counter(Shop):
    async def handle(self, request):
        seen = self.count  # race
        await elsewhere()
        self.count = seen + 1  # race

    def holds(self):
        return self.count == 2


class Stock(Shop):
    async def handle(self, request):
        if self.stock > 0:  # race
            await elsewhere()
            self.stock -= 1  # race

    def holds(self):
        return self.stock == 0


class SignUp(Shop):
    async def handle(self, request):
        if "ada" not in self.users:  # race
            self.log.append(await request.body())
            await elsewhere()
            self.users.add("ada")  # race

    def holds(self):
        return len(self.log) == 1


class Stampede(Shop):
    async def handle(self, request):
        if self.cache.get("page") is None:  # race
            self.count += 1
            await elsewhere()
            self.cache["page"] = "text"  # race

    def holds(self):
        return self.count == 1


class Token(Shop):
    async def handle(self, request):
        if self.token is None:  # race
            await elsewhere()
            self.token = request.query_params["who"]  # race
        self.log.append(self.token)

    def holds(self):
        return len(set(self.log)) == 1


class Profile(Shop):
    async def handle(self, request):
        changed = dict(self.profile)  # race
        changed[request.query_params["who"]] = "set"
        await elsewhere()
        self.profile = changed  # race

    def holds(self):
        return all(self.profile.values())


class Queue(Shop):
    async def handle(self, request):
        if self.jobs:  # race
            self.log.append(self.jobs[0])
            await elsewhere()
            self.jobs.clear()  # race

    def holds(self):
        return self.log == ["job"]


class TwoSections(Shop):
    async def handle(self, request):
        async with self.lock:
            seen = self.count  # race
        await elsewhere()
        async with self.lock:
            self.count = seen + 1  # race

    def holds(self):
        return self.count == 2


class Database(Shop):
    async def handle(self, request):
        if self.sql("select n from stock") != [(0,)]:  # race
            await elsewhere()
            self.sql("update stock set n = n - 1")  # race

    def holds(self):
        return self.sql("select n from stock") == [(0,)]


class DatabaseInThreads(Database):
    async def handle(self, request):
        if await anyio.to_thread.run_sync(self.sql, "select n from stock") != [(0,)]:  # race
            await anyio.to_thread.run_sync(self.sql, "update stock set n = n - 1")  # race


RACES = [*Shop.__subclasses__(), DatabaseInThreads]


async def two_requests(kind):
    with tempfile.TemporaryDirectory() as folder:
        shop, done = kind(folder), anyio.Event()

        async def endpoint(request):
            await shop.handle(request)
            return Response()

        config = Config.from_mapping(bind=["127.0.0.1:8000"], errorlog=None)
        serve = import_module(f"hypercorn.{sniffio.current_async_library()}").serve
        app = Starlette(routes=[Route("/", endpoint)])
        async with anyio.create_task_group() as server:
            server.start_soon(partial(serve, app, config, shutdown_trigger=done.wait))
            await anyio.sleep(1)
            client = httpx.AsyncClient(verify=False, trust_env=False)
            async with client, anyio.create_task_group() as clients:
                for who in ("name", "mail"):
                    clients.start_soon(client.get, f"http://127.0.0.1:8000/?who={who}")
            done.set()
        assert shop.holds()
