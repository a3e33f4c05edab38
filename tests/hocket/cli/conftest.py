import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hocket.cli.commands import app
from tools.benchmarks.programs import races


@pytest.fixture
def hocket(tmp_path, monkeypatch):
    """Runs a command in an empty folder that holds races.py."""
    shutil.copy(races.__file__, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def invoke(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        if "--json" in arguments:
            result.objects = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    yield invoke
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(f"{tmp_path}{os.sep}"):
            del sys.modules[name]


@pytest.fixture
def trace(hocket):
    (result,) = hocket("run", "races.py:lost_update", "--seed", 1, "--json").objects
    return Path(result["failure"]["trace"])
