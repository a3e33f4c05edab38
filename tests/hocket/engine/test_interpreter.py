"""An interpreter whose insides are not known is refused by name, before any memory is touched."""

import platform
import subprocess
import sys

import pytest

import hocket
from hocket._cpython import frames, natives, structs, support


async def program():
    pass


@pytest.fixture(autouse=True)
def checked_afresh():
    support.check_interpreter.cache_clear()
    yield
    support.check_interpreter.cache_clear()


def test_a_newer_version(monkeypatch):
    monkeypatch.setattr(support, "NEWEST", (3, sys.version_info.minor - 1))
    result = hocket.explore(program, out=None)
    assert result.verdict == "refused"
    assert f"and not CPython {platform.python_version()}" in result.message


def test_another_implementation():
    code = "import sys; sys.implementation.name = 'pypy'; from hocket.cli import main; main()"
    command = [sys.executable, "-c", code, "list"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 2
    assert "only on CPython, and this is pypy" in ended.stderr
    assert "Traceback" not in ended.stderr


@pytest.mark.parametrize(
    "what, module, offset",
    [
        ("builtin functions", natives, "_HEADER"),
        ("types", natives, "_TP_FLAGS"),
        ("types", natives, "_TP_VECTORCALL"),
        ("lists", structs, "_HEADER"),
    ],
)
def test_a_field_that_has_moved(monkeypatch, what, module, offset):
    monkeypatch.setattr(module, offset, getattr(module, offset) - structs.POINTER)
    result = hocket.explore(program, out=None)
    assert result.verdict == "refused"
    assert f"CPython {platform.python_version()} lays out {what}" in result.message


def test_frames_whose_data_has_moved(monkeypatch):
    monkeypatch.setattr(frames, "_DATA", frames._DATA + structs.POINTER)
    monkeypatch.setattr(frames, "_first_slot", frames._first_slot.__wrapped__)
    assert "lays out frames" in hocket.explore(program, out=None).message
