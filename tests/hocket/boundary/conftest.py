import importlib
import socket
import sys
import textwrap

import pytest

HEADER = """\
import contextlib, ctypes, io, json, logging, os, shutil, socket, sqlite3, struct, subprocess, sys
import tempfile, threading
from pathlib import Path
import hocket, trio
libc = ctypes.CDLL(None, use_errno=True)

async def busy(tasks=3, steps=2):
    async def spin():
        for _ in range(steps):
            await trio.lowlevel.checkpoint()

    async with trio.open_nursery() as nursery:
        for _ in range(tasks):
            nursery.start_soon(spin)
"""


@pytest.fixture
def real(tmp_path, monkeypatch):
    """The working folder, whose files stand for a user's."""
    (folder := tmp_path / "real").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # A command that is killed leaves a folder there.
    return folder


@pytest.fixture
def source(tmp_path, real):
    """Writes a program whose `main` has this body, and returns its file."""

    def write(body, setup=""):
        body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        text = f"{HEADER}\n{textwrap.dedent(setup)}\nasync def main():\n{body}\n"
        (file := tmp_path / "subject.py").write_text(text)
        return file

    return write


@pytest.fixture
def program(source, tmp_path, monkeypatch):
    """Imports one too, and returns its `main`."""
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda *text: source(*text) and importlib.import_module("subject").main
    sys.modules.pop("subject", None)


@pytest.fixture
def no_kernel(monkeypatch):
    monkeypatch.setattr("hocket._boundary.seccomp.obstacle", lambda: "this is a test")


@pytest.fixture
def server():
    """A real one, on loopback. Nothing may arrive at it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
