"""Ten races between threads. Each class has `workers` and `holds`, and is right once `repaired`."""

import threading
from collections import OrderedDict
from contextlib import nullcontext


class Race:
    def __init__(self, repaired):
        self.repaired = repaired
        self.lock = threading.Lock() if repaired else nullcontext()
        self.prepare()


class Counter(Race):
    def prepare(self):
        self.count = 0

    def add(self):
        with self.lock:
            self.count = sum([self.count, 1])

    def add_twice(self):
        self.add()
        self.add()

    workers = (add_twice,) * 3

    def holds(self):
        return self.count == 6


class Singleton(Race):
    def prepare(self):
        self.instance, self.got = None, []

    def get(self):
        if self.instance is None:
            with self.lock:
                if self.instance is None:
                    self.instance = object()
        self.got.append(self.instance)

    workers = (get,) * 2

    def holds(self):
        return self.got[0] is self.got[1]


class Overdraft(Race):
    def prepare(self):
        self.balance, self.paid = 100, []

    def withdraw(self):
        with self.lock:
            if self.balance >= 60:
                self.paid.append(60)
                self.balance -= 60

    workers = (withdraw,) * 4

    def holds(self):
        return self.balance >= 0


class Rooms(Race):
    def prepare(self):
        self.rooms = {}

    def enter(self, name):
        with self.lock:
            if "hall" not in self.rooms:
                self.rooms["hall"] = set()
            self.rooms["hall"].add(name)

    workers = (lambda it: it.enter(1), lambda it: it.enter(2), lambda it: it.enter(3))

    def holds(self):
        return len(self.rooms["hall"]) == 3


class Cache(Race):
    def prepare(self):
        self.entries, self.errors = OrderedDict(a=1), 0

    def read(self):
        with self.lock:
            if self.entries.get("a"):
                try:
                    self.entries.move_to_end("a")
                except KeyError:
                    self.errors += 1

    def evict(self):
        with self.lock:
            self.entries["b"] = 2
            if len(self.entries) > 1:
                self.entries.popitem(last=False)

    workers = (read, read, evict)

    def holds(self):
        return not self.errors


class Pool(Race):
    def prepare(self):
        self.open, self.most = [], 0

    def borrow(self):
        with self.lock:
            if len(self.open) >= 2:
                return
            self.open.append(object())
            self.most = max(self.most, len(self.open))
        with self.lock:
            self.open.pop()

    workers = (borrow,) * 3

    def holds(self):
        return self.most <= 2


class Audit(Race):
    """Every access has a lock, but money is in neither account between the two."""

    def prepare(self):
        self.own = threading.Lock()
        self.accounts, self.totals = [10, 10], []

    def transfer(self):
        with self.lock:
            with self.own:
                self.accounts[0] -= 5
            with self.own:
                self.accounts[1] += 5

    def audit(self):
        with self.lock, self.own:
            self.totals.append(sum(self.accounts))

    workers = (transfer, transfer, audit)

    def holds(self):
        return self.totals == [20]


class Publication(Race):
    def prepare(self):
        self.ready, self.settings, self.seen = False, {}, [1]

    def publish(self):
        self.ready = not self.repaired
        self.settings.update(port=1)
        self.settings.update(retries=1)
        self.ready = True

    def use(self):
        if self.ready:
            self.seen.append(self.settings.get("retries"))

    workers = (publish, use, use)

    def holds(self):
        return all(self.seen)


class Tickets(Race):
    def prepare(self):
        self.next, self.given = 0, []

    def take(self):
        for _ in range(3):
            with self.lock:
                self.given.append(self.next)
                self.next += 1

    workers = (take,) * 2

    def holds(self):
        return len(set(self.given)) == 6


class Close(Race):
    def prepare(self):
        self.users, self.closed = {1, 2, 3}, 0

    def leave(self, user):
        with self.lock:
            self.users.remove(user)
            if not self.users:
                self.closed += 1

    workers = (lambda it: it.leave(1), lambda it: it.leave(2), lambda it: it.leave(3))

    def holds(self):
        return self.closed == 1


RACES = Race.__subclasses__()


def on_threads(kind, repaired):
    race = kind(repaired)
    threads = [threading.Thread(target=worker, args=(race,)) for worker in kind.workers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert race.holds()
