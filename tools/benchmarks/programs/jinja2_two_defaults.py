"""Two threads call `setdefault` on one key, and each gets its own value."""

import sys
from concurrent.futures import ThreadPoolExecutor

from jinja2.utils import LRUCache

KEYS = 2_000


def main():
    cache = LRUCache(KEYS)

    def fill(value):
        return [cache.setdefault(key, value) for key in range(KEYS)]

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(fill, "ab")
    assert first == second, "two threads got different values for one key"


if __name__ == "__main__":
    sys.setswitchinterval(1e-6)
    for _ in range(1_000):
        main()
