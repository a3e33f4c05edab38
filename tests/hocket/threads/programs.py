"""Generates small programs whose threads share data, mostly with no lock.

Each `pause()` is a call into C. On real threads it sleeps for a moment, which shakes up their
order. Under Hocket it does nothing, so it gives no hint of where to switch.
"""

from random import Random

# `{v}` is a value that no other statement has, and `seen` belongs to the thread.
_BY_THEME = {
    "cell": [
        "cell = {v}",
        "seen.append(cell)",
        "cell += 1",
        "old = cell; pause(); cell = old + {v}",
        "cell = max(cell, {v})",
    ],
    "global": [
        "total = {v}",
        "seen.append(total)",
        "total += len(str({v}))",
        "total = same(total) + 1",
    ],
    "attribute": [
        "box.x = {v}",
        "seen.append((box.x, box.y))",
        "box.x, box.y = box.y, {v}",
        "box.bump()",
        "setattr(box, 'y', getattr(box, 'x') + {v})",
        "vars(box)['x'] = {v}",
        "seen.append(box.lazy)",
        "Box.y = {v}",
        "seen.append(repr(vars(box)))",
    ],
    "slot": ["slim.x = {v}", "slim.x += slim.twice", "seen.append(slim.x)"],
    "list": [
        "items.append({v})",
        "seen.append(items and items.pop())",
        "seen.append(len(items))",
        "items[:1] = [{v}]",
        "items[-1] = {v}",
        "seen.append([pause() and it for it in items][:3])",
        "items += [{v}]",
        "heapq.heappush(items, -{v})",
        "seen.append(sum(items))",
        "seen.append(f'{{items}}')",
        "seen.extend(map(same, items))",
    ],
    "dict": [
        "table['a'] = {v}",
        "table['b'] = table.get('a', 0) + {v}",
        "seen.append(table.setdefault('b', {v}))",
        "seen.append('b' in table and pause() and table['b'])",
        "seen.append(table.pop('b', None))",
        "table.update(c={v})",
        "seen.append([pause() and key for key in table])",
        "seen.append(json.dumps(table))",
    ],
    "nested": [
        "nested['rows'][0].append({v})",
        "seen.append(nested == {{'rows': [[]]}})",
        "seen.append(str(nested))",
        "nested['rows'] = [[{v}]]",
        "seen.extend(itertools.chain(*nested['rows']))",
    ],
    "other": [
        "groups['g'].append({v})",
        "seen.append(len(groups))",
        "seen.append(next(numbers))",
        "line.append({v})",
        "seen.append(line and line.popleft())",
        "text.write(str({v}))",
        "seen.append(text.getvalue())",
        "members.add({v})",
        "seen.append(len(members))",
    ],
    "signal": [
        "flag.set()",
        "flag.clear()",
        "seen.append(flag.is_set())",
        "inbox.put({v})",
        "seen.append(inbox.empty() or inbox.get_nowait())",
        "pipe.put({v})",
        "seen.append(pipe.empty() or pipe.get_nowait())",
        "seen.append(lock.locked())",
        "seen.append(threads[0].is_alive())",
    ],
}
_GUARDS = [
    *["{0}"] * 6,
    "with lock:\n    {0}",
    "with lock:\n    {0}",
    "with other:\n    {0}",
    "if lock.acquire(False):\n    try: {0}\n    finally: lock.release()",
    "if flag.is_set():\n    {0}",
]
_OPENING = """\
import collections, functools, heapq, io, itertools, json, queue, threading

total, pause = 0, functools.partial(abs, 1)

def same(value):
    return value

class Slim:
    __slots__ = ("x",)

    @property
    def twice(self):
        return 2 * self.x

def main():
    global total

    class Box:
        y = 0

        def bump(self):
            old = self.x
            pause()
            self.x = old + 1

        @property
        def lazy(self):
            if not hasattr(self, "made"):
                self.made = self.x
            return self.made

    total, cell, box, slim = 0, 0, Box(), Slim()
    box.x = slim.x = 1
    items, table, nested = [1], {"a": 0}, {"rows": [[]]}
    groups, numbers, line = collections.defaultdict(list), itertools.count(), collections.deque()
    text, members = io.StringIO(), set()
    lock, other, flag = threading.Lock(), threading.RLock(), threading.Event()
    inbox, pipe = queue.SimpleQueue(), queue.Queue()
"""
_CLOSING = """
    def guarded(work, seen):
        try:
            work(seen)
        except (LookupError, RuntimeError, queue.Empty) as error:
            seen.append(type(error).__name__)

    views = [[] for _ in works]
    threads = [threading.Thread(target=guarded, args=it) for it in zip(works[1:], views[1:])]
    for thread in threads:
        thread.start()
    guarded(works[0], views[0])
    for thread in threads:
        thread.join()
    state = total, cell, box.x, box.y, slim.x, items, table, nested, dict(groups), [*line]
    return repr((views, state, text.getvalue()))
"""


def source_of(seed):
    rng, values = Random(seed), iter(range(2, 100))
    statements = [
        it
        for theme in rng.sample(list(_BY_THEME), rng.choice([1, 1, 2]))
        for it in _BY_THEME[theme]
    ]
    lines = []
    sizes = rng.choice([(1, 1), (1, 2), (2, 2), (2, 2), (1, 3), (1, 1, 1), (0, 2, 2), (1, 1, 2)])
    for number, size in enumerate(sizes):
        lines += [f"def work_{number}(seen):", "    nonlocal cell, items", "    global total"]
        for _ in range(size):
            statement = rng.choice(_GUARDS).format(rng.choice(statements).format(v=next(values)))
            lines += ["    pause()"] * (rng.random() < 0.8)
            lines += [f"    {line}" for line in statement.splitlines()]
    lines.append(f"works = [{', '.join(f'work_{it}' for it in range(len(sizes)))}]")
    return _OPENING + "".join(f"    {line}\n" for line in lines) + _CLOSING
