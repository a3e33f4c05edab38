"""How many mistakes in the runtime do the scenarios catch, with no help from the unit tests?"""

import json
from collections import Counter
from fnmatch import fnmatch
from typing import Annotated

import attrs
import typer

from benchmarks.mutants.making import files, mutants_of
from benchmarks.mutants.trying import try_source, try_unchanged


def main(
    sample: Annotated[int, typer.Option(min=0, help="Try only so many, picked by the seed.")] = 0,
    seed: int = 1,
    runs: Annotated[int, typer.Option(min=1, help="Of each scenario.")] = 200,
    file: Annotated[str, typer.Option(help="A pattern, such as 'protocols/*'.")] = "*",
    operator: Annotated[str, typer.Option(help="A pattern, such as 'step.*'.")] = "*",
) -> None:
    """Prints one JSON object for each mutant, and then the totals. Exits with 1 if any is left."""
    mutants = [
        mutant
        for name in files()
        if fnmatch(name, file)
        for mutant in mutants_of(name)
        if fnmatch(mutant.operator, operator)
    ]
    if not mutants:
        raise typer.BadParameter(f"no mutant has the file {file!r} and the operator {operator!r}")
    if (reached := try_unchanged(runs, seed)) is None:
        typer.echo("The scenarios must pass on the runtime as it is.", err=True)
        raise typer.Exit(2)
    mutants.sort(key=lambda mutant: mutant.lot(seed))
    totals = Counter[str]()
    for mutant in mutants[: sample or None]:
        lines = {(mutant.file, line) for line in mutant.lines}
        # A line that none reaches may yet have run on import.
        scenarios = [name for name, run in reached.items() if run & lines] or [*reached][:1]
        fate = try_source(mutant.file, mutant.source, runs, seed, scenarios)
        totals[fate.verdict] += 1
        place = {"file": mutant.file, "function": mutant.function, "operator": mutant.operator}
        print(json.dumps(attrs.asdict(fate) | place | {"change": mutant.change}), flush=True)
    print(json.dumps({"mutants": len(mutants), "tried": totals.total(), **totals}))
    raise typer.Exit(1 if totals["survived"] or totals["timeout"] else 0)


if __name__ == "__main__":
    typer.run(main)
