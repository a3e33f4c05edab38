"""Threads fetch from more sites than a PoolManager keeps pools for. Every fetch must succeed."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import urllib3

SITES = 3
POOLS = 2


def site(listener):
    with listener, listener.accept()[0] as peer, peer.makefile("rb") as lines:
        while lines.readline().strip():
            pass
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok")


async def main():
    urls = []
    for _ in range(SITES):
        listener = socket.create_server(("127.0.0.1", 0))
        urls.append(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        threading.Thread(target=site, args=[listener], daemon=True).start()
    with (
        urllib3.PoolManager(num_pools=POOLS, retries=False) as http,
        ThreadPoolExecutor(SITES) as threads,
    ):
        assert list(threads.map(lambda url: http.request("GET", url).data, urls)) == [b"ok"] * SITES
