"""Prints how far `prove` gets on each scenario, as a Markdown table.

The budget is in runs and states, and the time is CPU time, so that a busy machine costs nothing.
"""

import os
import sys

import hocket
from hocket_scenarios.catalogue import RUNTIME_SCENARIOS

RUNS, STATES = 5_000, 30_000


def row(scenario: hocket.Scenario) -> str:
    began = sum(os.times()[:4])  # With the search's child.
    result = hocket.prove(scenario, runs=RUNS, max_states=STATES, seed=1, out=None)
    seconds = sum(os.times()[:4]) - began
    states = f"{result.states:,}" if result.states else ""
    return f"| `{scenario.name}` | {result.verdict} | {result.runs:,} | {states} | {seconds:.0f} |"


def main(names: list[str]) -> None:
    print("| Scenario | Verdict | Runs | States | CPU seconds |\n|---|---|---:|---:|---:|")
    for scenario in RUNTIME_SCENARIOS:
        if not names or scenario.name in names:
            print(row(scenario), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
