"""Explores published races on the buggy and the fixed release of each library.

Run from the checkout: python -m tools.benchmarks.library_bugs [CASE ...]
Each release is installed by pip into a temporary folder, which counts as site-packages.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


def explore(name: str, requirements: list[str], seeds: range) -> list[dict[str, Any]]:
    """One result of `hocket run`, with its defaults, for each seed."""
    with tempfile.TemporaryDirectory() as folder:
        # On PYTHONPATH it would count as the user's own code.
        packages = sysconfig.get_path("purelib", f"{os.name}_user", {"userbase": folder})
        install = ["pip", "install", "-qq", "--no-deps", "--target", packages, *requirements]
        if requirements:
            subprocess.run([sys.executable, "-m", *install], check=True)
        target = f"{HERE / 'programs' / name}.py:main"
        results = []
        for seed in seeds:
            command = ["hocket", "run", target, "--json", f"--seed={seed}", f"--out={folder}"]
            finished = subprocess.run(
                [sys.executable, "-m", *command],
                env=os.environ | {"PYTHONPATH": packages, "PYTHONUSERBASE": folder},
                stdout=subprocess.PIPE,
            )
            results.append(json.loads(finished.stdout))
        return results


def report(name: str, case: dict[str, Any], seeds: int) -> bool:
    """Prints the case's row, and says whether every seed caught it and the fix passed."""
    needs = case.get("needs", [])
    buggy = explore(name, [*case.get("buggy", "").split(), *needs], range(1, seeds + 1))
    if sys.version_info >= tuple(case.get("fixed_in_python", [4])):
        print(f"| {name} | fixed in this Python: {', '.join(it['verdict'] for it in buggy)} |")
        return all(result["verdict"] == "passed" for result in buggy)
    fixed = explore(name, [case["fixed"], *needs], range(1, 2)) if "fixed" in case else []
    caught = [result for result in buggy if result["verdict"] == "failed"]
    runs = [result["runs"] for result in caught]
    by_trio = any(result["failure"]["reached_by_trio"] for result in caught)
    cells = [
        name,
        case.get("buggy", f"CPython {platform.python_version()}"),
        f"{len(caught)} of {seeds}",
        f"{statistics.median(runs):g} / {max(runs)}" if runs else "-",
        "yes" if by_trio else "no",
        "".join(f"{case['fixed']}: {r['verdict']}, {r['runs']:,} runs" for r in fixed) or "none",
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return len(caught) == seeds and all(result["verdict"] == "passed" for result in fixed)


def main() -> int:
    cases = tomllib.loads((HERE / "cases.toml").read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.names) - set(cases):
        parser.error(f"there is no case {min(unknown)!r}")
    print("| Case | Buggy | Seeds caught | Runs, median / most | A plain run reaches it | Fixed |")
    print("|---|---|---|---|---|---|")
    good = [report(name, cases[name], options.seeds) for name in options.names or cases]
    return 0 if all(good) else 1


if __name__ == "__main__":
    sys.exit(main())
