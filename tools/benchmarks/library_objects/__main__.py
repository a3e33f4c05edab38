"""Explores the shared objects of public libraries, from their operations alone.

Run from the checkout:
    PYTHONPATH=tools python -m benchmarks.library_objects {newest,published} [CASE ...]
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import hocket


def explore(group: str, names: list[str], seconds: float) -> None:
    cases = import_module(f"benchmarks.programs.objects_{group}").CASES
    print("| Case | Release | Verdict | Runs |\n|---|---|---|---:|")
    for name in names or cases:
        requirement, case = cases[name]
        factory, operations, options = case()
        result = hocket.explore_object(
            factory, operations, seed=1, seconds=seconds, out=None, **options
        )
        library = requirement.partition("=")[0]
        release = f"{library} {version(library)}" if library else sys.version.split()[0]
        print(f"| {name} | {release} | {result.verdict} | {result.runs:,} |", flush=True)
        if result.verdict != "passed":
            print(result.report(), file=sys.stderr, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=["newest", "published"])
    parser.add_argument("names", nargs="*", metavar="CASE")
    parser.add_argument("--seconds", type=float, default=20.0, help="For each case.")
    parser.add_argument("--installed", action="store_true", help="Install nothing.")
    options = parser.parse_intermixed_args()
    if options.installed:
        explore(options.group, options.names, options.seconds)
        return
    cases = import_module(f"benchmarks.programs.objects_{options.group}").CASES
    wanted = {cases[name][0] for name in options.names or cases} - {""}
    with tempfile.TemporaryDirectory() as folder:
        # On PYTHONPATH alone they would count as the user's own code.
        packages = sysconfig.get_path("purelib", f"{os.name}_user", {"userbase": folder})
        pip = [sys.executable, "-m", "pip", "install", "-qq", "--target", packages]
        subprocess.run([*pip, *wanted], check=bool(wanted))
        path = os.pathsep.join([packages, str(Path(__file__).parents[2])])
        subprocess.run(
            [sys.executable, "-m", "benchmarks.library_objects", *sys.argv[1:], "--installed"],
            env=os.environ | {"PYTHONPATH": path, "PYTHONUSERBASE": folder},
            check=True,
        )


if __name__ == "__main__":
    main()
