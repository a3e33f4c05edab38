"""`incr` reads the count after it has released its lock, so it can return 0."""

import sys
from concurrent.futures import ThreadPoolExecutor

from limits.storage import MemoryStorage

CALLS = 2_000


def main():
    storage = MemoryStorage()
    with ThreadPoolExecutor(1) as threads:
        counts = threads.submit(lambda: [storage.incr("key", 60) for _ in range(CALLS)])
        for _ in range(CALLS):
            storage.clear("key")
    assert 0 not in counts.result(), "a hit was counted as none"


if __name__ == "__main__":
    sys.setswitchinterval(1e-6)
    for _ in range(1_000):
        main()
