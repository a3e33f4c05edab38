"""Two threads call one @retry function that fails once for each. Both must get their result."""

from concurrent.futures import ThreadPoolExecutor

from tenacity import retry, stop_after_attempt


async def main():
    failed = set()

    @retry(stop=stop_after_attempt(3))
    def fetch(name):
        if name not in failed:
            failed.add(name)
            raise ConnectionError(name)
        return name

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(fetch, "ab")) == ["a", "b"]
