"""The explorer treats a copy of the runtime, under other names, as it treats the original."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hocket
import hocket_actors
import hocket_scenarios

NAMES = re.compile("hocket_(actors|scenarios)")


def files_of(package):
    folder = Path(package.__file__).parent
    found = (it for it in folder.rglob("*") if it.is_file() and "__pycache__" not in it.parts)
    return {it.relative_to(folder.parent): it.read_bytes() for it in found}


def test_the_explorer_names_neither_of_the_other_packages():
    files = files_of(hocket)
    assert len(files) > 100
    assert [it for it, content in files.items() if NAMES.search(content.decode("latin-1"))] == []


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    for path, content in (files_of(hocket_actors) | files_of(hocket_scenarios)).items():
        renamed = folder / NAMES.sub(r"my_\1", str(path))
        renamed.parent.mkdir(parents=True, exist_ok=True)
        renamed.write_text(NAMES.sub(r"my_\1", content.decode()))
    return folder


def proof(folder, package, module, *options):
    target = f"{package}.scenarios.{module}:SCENARIO"
    command = [sys.executable, "-m", "hocket", "prove", target, "--seed=1", "--json", *options]
    result = json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)
    counts = {name: result[name] for name in ("verdict", "runs", "states", "audited_runs")}
    return counts | {"failure": result["failure"] and result["failure"]["name"]}


@pytest.mark.soundness
@pytest.mark.parametrize("module", ["concurrent_resume", "evict_pending_mail"])
def test_a_headline_proof_is_the_same(copy, module):
    original = proof(copy, "hocket_scenarios", module)
    assert original["verdict"] == "proved"
    assert original["states"] > 100 and original["audited_runs"] > 10
    assert proof(copy, "my_scenarios", module) == original


def test_a_flaw_is_found_alike(copy):
    flawed = "concurrent_resume", "--flaw=double-load", "--no-shrink"
    original = proof(copy, "hocket_scenarios", *flawed)
    assert original["verdict"] == "failed"
    assert proof(copy, "my_scenarios", *flawed) == original
