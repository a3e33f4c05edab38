"""Codex is not installed or started unless it can be cut off from the network."""

import subprocess
import sys

import pytest

from conformance.isolation import NotIsolated
from conformance.on_codex import play_on_codex
from conformance.scripts import Script


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    "unshare, cause",
    [(None, "no `unshare` command"), ("echo not permitted >&2; exit 1", "(not permitted)")],
)
def test_it_stops_and_says_why(tmp_path, unshare, cause):
    program(tmp_path / "npm", "echo > installed")
    if unshare:
        program(tmp_path / "unshare", unshare)
    command = [sys.executable, "-m", "conformance"]
    done = subprocess.run(
        command, cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.startswith("Codex was not run") and cause in done.stderr
    assert not (tmp_path / "installed").exists()


def test_no_process_starts_outside_a_namespace(tmp_path):
    codex = program(tmp_path / "codex", f"echo > {tmp_path}/started")
    with pytest.raises(NotIsolated):
        play_on_codex(codex, Script.parse("root list"))
    assert not (tmp_path / "started").exists()
