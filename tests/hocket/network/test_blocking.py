"""The standard library's blocking sockets, in threads of the run and on Trio's own."""

import http.server
import select
import selectors
import socket
import ssl
import threading
import time
import urllib.request
from functools import partial

import pytest
import trio
import trustme

import hocket

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")

explore = partial(hocket.explore, seed=1, runs=30, out=None)


def outcomes(program, **options):
    result = explore(program, **options)
    assert result.verdict == "passed", result.report()
    return {eval(outcome) for outcome in result.outcomes}


@pytest.fixture(scope="module")
def contexts():
    authority = trustme.CA()
    server, client = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("localhost").configure_cert(server)
    authority.configure_trust(client)
    return server, client


def test_a_thread_serves_a_task():
    def serve(listener):
        with listener.accept()[0] as client, client.makefile("rb") as lines:
            client.sendall(lines.readline()[::-1])

    async def program():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            server = threading.Thread(target=serve, args=[listener])
            server.start()
            async with await trio.open_tcp_stream(*listener.getsockname()) as stream:
                await stream.send_all(b"line\n")
                reply = b"".join([piece async for piece in stream])
            server.join()
        return reply

    assert outcomes(program) == {b"\nenil"}


def test_the_default_selector_gives_what_it_does_for_real_sockets():
    async def program():
        near, far = socket.socketpair()
        with near, far, selectors.DefaultSelector() as selector:
            selector.register(near, selectors.EVENT_READ, "near")
            seen = [selector.select(0.01)]
            sender = threading.Thread(target=far.send, args=[b"x"])
            sender.start()
            seen.append(selector.select())
            sender.join()
            selector.modify(near, selectors.EVENT_READ | selectors.EVENT_WRITE, "both")
            seen.append(selector.select())
            near.close()
            seen.append(selector.select(0))
            selector.unregister(near)
        return tuple(tuple((key.data, events) for key, events in ready) for ready in seen)

    assert outcomes(program) == {trio.run(program)}


def test_a_timeout_passes_in_virtual_time():
    async def program():
        near, far = socket.socketpair()
        with near, far:
            began = time.monotonic()
            far.settimeout(600)
            with pytest.raises(TimeoutError):
                far.recv(1)
            assert select.select([far], [], [], 60) == ([], [], [])
            return round(time.monotonic() - began)

    assert outcomes(program, runs=2) == {660}


def test_datagrams_arrive_while_trios_thread_is_blocked():
    async def program():
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.bind(("127.0.0.1", 0))
            sock.sendto(b"x", sock.getsockname())
            at_once = select.select([sock], [], [], 0)[0] == [sock]
            sock.settimeout(200)
            try:
                return at_once, sock.recv(1)
            except TimeoutError:
                return at_once, None

    assert outcomes(program) == {(True, b"x")}
    assert outcomes(program, faults="network=1") == {(True, b"x"), (False, b"x"), (False, None)}


def test_hastened_and_ordinary_deliveries_mix_under_priorities():
    async def program():
        async def busy():
            for _ in range(12):
                await trio.sleep(0)

        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.bind(("127.0.0.1", 0))
            async with trio.open_nursery() as nursery:
                nursery.start_soon(busy)
                for _ in range(3):
                    sock.sendto(b"hastened", sock.getsockname())
                    sock.recv(9)
                    await trio.sleep(0)
                    sock.sendto(b"ordinary", sock.getsockname())
                    await trio.sleep(0)
                    sock.recv(9)

    assert outcomes(program, strategy="pct") == {None}


def test_blocking_trios_thread_on_what_a_task_would_send_is_a_deadlock():
    async def program():
        near, far = socket.socketpair()
        with near, far:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(trio.socket.from_stdlib_socket(near).send, b"x")
                far.recv(1)

    result = explore(program)
    assert result.failure.kind == "deadlock" and "data on its socket" in result.report()


def test_an_http_server_answers_urllib():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode())

        def log_message(self, *_):
            pass

    opener = urllib.request.OpenerDirector()  # With no proxy, whatever the environment says.
    opener.add_handler(urllib.request.HTTPHandler())

    async def program():
        with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever).start()
            with opener.open(f"http://127.0.0.1:{server.server_port}/page") as response:
                body = response.read()
            server.shutdown()
        return body

    assert outcomes(program, runs=10) == {b"/page"}


def test_tls_between_a_wrapped_socket_and_trio(contexts, tmp_path):
    def serve(listener):
        with contexts[0].wrap_socket(listener.accept()[0], server_side=True) as client:
            client.sendall(client.recv(9).upper())
            with client.unwrap() as plain:
                plain.sendall(b"!")

    async def program():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(trio.to_thread.run_sync, serve, listener)
                port = listener.getsockname()[1]
                tcp = await trio.open_tcp_stream("127.0.0.1", port)
                stream = trio.SSLStream(tcp, contexts[1], server_hostname="localhost")
                await stream.send_all(b"secret")
                reply = await stream.receive_some()
                _, rest = await stream.unwrap()
                async with tcp:
                    return reply + (rest or await tcp.receive_some())

    assert outcomes(program) == {b"SECRET!"}


def test_a_tls_client_may_leave_before_its_session_tickets_come(contexts):
    def serve(sock):
        contexts[0].wrap_socket(sock, server_side=True).close()

    async def program():
        near, far = socket.socketpair()
        server = threading.Thread(target=serve, args=[far])
        server.start()
        contexts[1].wrap_socket(near, server_hostname="localhost").close()
        server.join()

    trio.run(program)
    assert outcomes(program, runs=10) == {None}


def test_a_crash_takes_a_hosts_threads_with_it():
    async def program():
        log = []

        def serve(listener):
            try:
                listener.accept()
            finally:
                log.append("cleaned up")

        async def host():
            listener = socket.create_server((hocket.current_host().address, 4000))
            await trio.to_thread.run_sync(serve, listener)

        async with hocket.open_network() as network:
            network.start_soon("a", host)
            await trio.sleep(1)
            network.crash("a")
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("a", 4000))
        return tuple(log)

    before = threading.active_count()
    assert outcomes(program) == {()}
    assert threading.active_count() <= before
