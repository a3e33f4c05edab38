"""Prints how far `prove` gets on each scenario, as a Markdown table.

The budget is in runs and states, and the time is CPU time, so that a busy machine costs nothing.
"""

import sys
import time

import hocket
from hocket_scenarios.catalogue import RUNTIME_SCENARIOS

RUNS, STATES = 5_000, 30_000


def row(scenario: hocket.Scenario) -> str:
    began = time.process_time()
    result = hocket.prove(scenario, runs=RUNS, max_states=STATES, seed=1, out=None)
    seconds = time.process_time() - began
    states = f"{result.states:,}" if result.states else ""
    return f"| `{scenario.name}` | {result.verdict} | {result.runs:,} | {states} | {seconds:.0f} |"


def main(names: list[str]) -> None:
    print("| Scenario | Verdict | Runs | States | CPU seconds |\n|---|---|---:|---:|---:|")
    for scenario in RUNTIME_SCENARIOS:
        if not names or scenario.name in names:
            print(row(scenario), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
