"""Generated programs with interchangeable tasks, searched with that claim and without it.

`python -m tests.hocket.proof.symmetric 5000` compares so many.
"""

import json
import math
import sys
from collections import Counter
from contextlib import ExitStack
from functools import partial
from random import Random

import trio
from trio.lowlevel import checkpoint

import hocket
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._search.proof import symmetry
from hocket._search.proof.contention import Contention
from hocket._search.proof.coverage import Coverage
from hocket._search.proof.merging import Merging

NAMES, TEXTS = ("ann", "bob", "cy"), ("note 1", "note 2", "note 10")
ACTS = "append encode read write claim check send take lock set wait child nap pick cancel peek own"


class Script:
    def __init__(self, seed):
        chance = Random(seed)
        self.size = chance.choice([2, 2, 2, 3])
        acts = chance.sample(ACTS.split(), 4) if seed % 10 != 1 else ["claim", "peek", "own"]
        self.each = chance.choices(acts, k=chance.randint(2, 5 - self.size))
        self.other = chance.choices(acts, k=chance.randint(0, 1))


class Stage:
    def __init__(self, size):
        self.order, self.blob, self.count, self.owner = [], b"", 0, None
        self.by_name, self.by_place = dict.fromkeys(NAMES[:size], ()), [[] for _ in range(size)]
        self.lock, self.event, self.scope = trio.Lock(), trio.Event(), trio.CancelScope()
        self.sender, self.receiver = trio.open_memory_channel(math.inf)

    async def play(self, name, text, own, acts):
        for number, act in enumerate(acts):
            if number:
                await checkpoint()
            await self.act(act, name, text, own)

    async def act(self, act, name, text, own):
        if act in ("append", "encode", "write", "claim"):
            hocket.writes(act)
        match act:
            case "append":
                self.order.append(text)
            case "encode":
                self.blob += json.dumps(f"\n{name}").encode()
            case "read":
                hocket.reads("write")
                own.append(self.count)
            case "write":
                self.count = 1 + len(own) + self.count % 2
            case "claim":
                self.owner = name
            case "check":
                hocket.reads("claim")
                assert self.owner in (None, name) or not own
                own.append(self.owner == name)
            case "send":
                self.sender.send_nowait(text)
            case "take":
                with trio.move_on_after(5):
                    own.append(await self.receiver.receive())
            case "lock":
                async with self.lock:
                    await self.act("append", name, text, own)
            case "set":
                self.event.set()
            case "wait":
                await self.event.wait()
            case "child":
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self.act, "append", name, text, own, name="child")
            case "nap":
                await trio.sleep(1)
            case "pick":
                own.append(hocket.choose("xy"))
            case "cancel":
                self.scope.cancel()
            case "own":
                hocket.writes(name)
                if name in self.by_name:
                    self.by_name[name] = (len(self.by_name[name]),)
            case "peek":  # At the entry of whoever has claimed.
                hocket.reads("claim")
                if self.owner in self.by_name:
                    hocket.writes(self.owner)
                    self.by_name[self.owner] += (name,)


async def perform(script, declares):
    stage = Stage(script.size)
    with stage.scope:
        async with trio.open_nursery() as nursery:
            for name, text, own in zip(NAMES, TEXTS, stage.by_place, strict=False):
                nursery.start_soon(stage.play, name, text, own, script.each, name=name)
            nursery.start_soon(stage.play, "other", "else", [], script.other, name="other")
            if declares:
                tables = [stage.by_name, stage.by_place]
                hocket.interchangeable(NAMES[: script.size], TEXTS[: script.size], tables=tables)
    return stage.order, stage.blob, stage.count, stage.owner, stage.by_name, stage.by_place


class Comparison(ExitStack):
    """All the programs share a harness, as it takes longer to open than most take to search."""

    def __init__(self):
        super().__init__()
        target = Target("generated", partial(perform, Script(0), True))
        self.harness = self.enter_context(
            open_harness(target, Settings(seed=1, keep_going=True, out=None))
        )
        self.details = set(self.harness.states.details)

    def search(self, script, declares, algorithm, most_runs):
        """Its outcomes and failures, with its states. None if it is too large."""
        harness, coverage = self.harness, Coverage()
        harness.target = Target("generated", partial(perform, script, declares))
        harness.states.details &= self.details
        with harness.intercepting(algorithm.reduces):
            while not algorithm.finished and coverage.tally.runs < most_runs:
                algorithm.run_next(harness, coverage)
        if not algorithm.finished:
            return None
        symmetry.add_the_images(harness, coverage, spare=0)
        return {*coverage.tally.outcomes, *coverage.tally.failures}, getattr(algorithm, "states", 0)

    def compare(self, seed, most_runs=150):
        script = Script(seed)
        plain = self.search(script, False, Merging(Contention() if seed % 2 else None), most_runs)
        if plain is None:
            return "too large"
        found, states = self.search(
            script, True, Merging(Contention() if seed % 2 else None), 5 * most_runs
        )
        assert found == plain[0], f"seed {seed}, {vars(script)}: {found ^ plain[0]}"
        return "fewer states" if states < plain[1] else "as many states"


def main(programs):
    results, seed = Counter(), 0
    with Comparison() as comparison:
        while results.total() - results["too large"] < programs:
            results[comparison.compare(seed := seed + 1)] += 1
    print(dict(results))


if __name__ == "__main__":
    main(int(sys.argv[1]))
