"""Proves one protocol with Hocket and with SPIN, which must be installed with a C compiler.

python -m benchmarks.against_spin [CLIENTS...]
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import hocket
from benchmarks.programs import retrying

MODEL = Path(retrying.__file__).with_suffix(".pml")
SECONDS = 60


def cpu_seconds() -> float:
    return sum(os.times()[:4])  # With the children.


def with_hocket(clients: int, is_symmetric: bool) -> str:
    began, parameters = cpu_seconds(), {"clients": clients, "is_symmetric": is_symmetric}
    result = hocket.prove(retrying.main, parameters=parameters, seconds=SECONDS, seed=1, out=None)
    states = f"{result.states:,}" if result.verdict == "proved" else result.verdict
    return f"{states} in {cpu_seconds() - began:.1f} s"


def with_spin(clients: int) -> str:
    with tempfile.TemporaryDirectory() as folder:

        def call(*command: str) -> str:
            return subprocess.check_output(command, cwd=folder, text=True)

        began = cpu_seconds()
        call("spin", f"-DCLIENTS={clients}", "-a", str(MODEL))
        call("cc", "-O2", "-DSAFETY", "-o", "pan", "pan.c")
        compiled = cpu_seconds()
        report = call("./pan")
    assert "errors: 0" in report, report
    (states,) = re.findall(r"(\d+) states, stored", report)
    compiling, searching = compiled - began, cpu_seconds() - compiled
    return f"{int(states):,} in {searching:.2f} s, after {compiling:.1f} s to compile"


def main(sizes: list[int]) -> None:
    print("| Clients | Hocket | Hocket, with symmetry | SPIN |\n|---|---|---|---|")
    for clients in sizes:
        cells = with_hocket(clients, False), with_hocket(clients, True), with_spin(clients)
        print(f"| {clients} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main([*map(int, sys.argv[1:])] or [4, 6])
