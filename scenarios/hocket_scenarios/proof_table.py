"""Prints how far `prove` gets on each scenario, as a Markdown table.

The budget is in runs and the time is CPU time, so that waiting for a busy machine costs nothing.
"""

import re
import sys
import time

import hocket
from hocket_scenarios.catalogue import RUNTIME_SCENARIOS

RUNS = 2_500
UNLIMITED = ("concurrent-resume", "evict-pending-mail")


def row(scenario: hocket.Scenario) -> str:
    began = time.process_time()
    runs = None if scenario.name in UNLIMITED else RUNS
    result = hocket.prove(scenario, runs=runs, seed=1, out=None)
    seconds = time.process_time() - began
    size = ", ".join(f"{name}={value}" for name, value in scenario.parameters.items())
    verdict: str = result.verdict
    if covered := re.search(r"runs made, (.*?)\.(?: |$)", result.message):
        verdict += f": {covered[1]}"
    return (
        f"| `{scenario.name}` | {size or 'fixed'} | {verdict} | {result.runs:,} | {seconds:.0f} |"
    )


def main(names: list[str]) -> None:
    print("| Scenario | Size | Verdict | Runs | CPU seconds |\n|---|---|---|---:|---:|")
    for scenario in RUNTIME_SCENARIOS:
        if not names or scenario.name in names:
            print(row(scenario), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
