"""Lists a race's outcomes by proof, and then counts those of the real Codex."""

import ast
from collections import Counter
from collections.abc import Sequence
from random import Random

import hocket
from conformance import installing
from conformance.on_codex import play_on_codex
from conformance.races import RACES, race
from conformance.records import Trials

TRIALS_IN_A_PROCESS = 25


def prove(name: str, runtime: str) -> hocket.Result:
    return hocket.prove(race, parameters={"name": name, "runtime": runtime}, seed=1, out=None)


def outcomes_of(result: hocket.Result) -> list[str]:
    return sorted(map(ast.literal_eval, result.outcomes))


def try_race(name: str, gaps: list[float]) -> list[Trials]:
    verdict, tried = prove(name, "hocket").verdict, []
    for runtime, version in installing.VERSIONS.items():
        proof = prove(name, runtime)
        if proof.verdict != "proved":
            raise RuntimeError(f"{name} on {runtime} has no proof:\n{proof.report()}")
        seen = count(name, version, gaps)
        tried.append(Trials(name, runtime, outcomes_of(proof), seen, verdict))
    return tried


def random_gaps(trials: int, within: Sequence[float] | None) -> list[float]:
    """In seconds. By default either call comes first, by 0.05 to 50 ms on a log scale."""
    random = Random(0)
    if within:
        return [random.uniform(*within) / 1000 for _ in range(trials)]
    return [random.choice((-0.05, 0.05)) * 1000 ** -random.random() for _ in range(trials)]


def count(name: str, version: str, gaps: list[float]) -> dict[str, int]:
    seen = Counter[str]()
    for start in range(0, len(gaps), TRIALS_IN_A_PROCESS):
        some = gaps[start : start + TRIALS_IN_A_PROCESS]
        plays = play_on_codex(installing.binary(version), RACES[name].script, some)
        seen.update(map(RACES[name].outcome, plays))
    return dict(seen.most_common())
