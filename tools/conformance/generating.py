"""Random scripts that make sense, and the shrinking of one that shows a difference."""

import itertools
from collections.abc import Callable, Iterator
from random import Random

import attrs
import trio
import trio.testing

from conformance.on_hocket import Player
from conformance.scripts import USER, Call, Script
from hocket_actors import DESIGNS, Version

_WEIGHTS = {
    Version.V1: {"spawn": 6, "finish": 6, "follow": 5, "redirect": 2, "close": 4, "resume": 5}
    | {"wait": 1, "step": 1, "kill": 0.6},
    Version.V2: {"spawn": 7, "finish": 8, "follow": 5, "send": 4, "interrupt": 2, "list": 2}
    | {"mail": 1, "step": 1, "kill": 0.6},
}


def generate(seed: int) -> Script:
    """It is played as it is written, so that it knows who can act. The releases take turns."""
    random = Random(seed)
    if random.random() < 0.6:
        options: dict[str, object] = {"capacity": random.choice((1, 2, 2, 3))}
    else:
        limits = {"max_registered": random.randint(2, 5), "max_depth": random.choice((1, 2, 3, 3))}
        options = {"version": "v1", **limits}
    script = Script(tuple((key, str(value)) for key, value in options.items()), ())
    designs = [design for design in DESIGNS.values() if design.release]
    player = Player(designs[seed % len(designs)], script.config)

    async def write() -> Script:
        steps = []
        async with player.started():
            for number in range(1, random.randint(8, 22)):
                for call in await _next_calls(player, random, number):
                    await player.step((call,))
                    steps.append((call,))
            looks = [Call(USER, "seen", (name,)) for name in sorted(player.running)]
        looks += [Call(USER, verb) for verb in ("running", "loaded", "edges")]
        return attrs.evolve(script, steps=(*steps, *((look,) for look in looks)))

    return trio.run(write, clock=trio.testing.MockClock(autojump_threshold=0))


async def _next_calls(player: Player, random: Random, number: int) -> list[Call]:
    weights = _WEIGHTS[player.world.config.version]
    while True:
        (verb,) = random.choices(list(weights), list(weights.values()))
        actor, text = random.choice(sorted(player.running)), f"m{number}"
        names = list(player.threads)
        target = random.choice(names[1:] if names[1:] and random.random() < 0.9 else [*names, "z"])
        if verb == "spawn":
            # V1 has no names, so none can be taken.
            is_v1 = player.world.config.version is Version.V1
            name = f"n{number}" if is_v1 else random.choice("aabbccddeX")
            target = f"{actor}/{name}".removeprefix("root/")
        if await _is_playable(player, actor, verb, target):
            break
    if verb == "kill":
        return [Call(USER, verb), Call(USER, "seen", ("root",))]
    targets = () if verb in ("finish", "list", "mail", "step") else (target,)
    texts = (text,) if verb in ("spawn", "finish", "send", "follow", "redirect") else ()
    call = Call(actor, verb, targets + texts)
    if verb in ("follow", "redirect"):
        return [call, Call(USER, "seen", (target,))]
    return [call, Call(USER, random.choice(("loaded", "running")))][: random.randint(1, 2)]


async def _is_playable(player: Player, actor: str, verb: str, target: str) -> bool:
    threads = player.threads
    if verb == "finish":
        return actor != "root"  # Nobody could start its next turn.
    if verb == "wait":  # Or it would take ten seconds.
        return target not in threads or (await player.root.status(threads[target])).is_final
    if verb in ("close", "redirect", "resume"):
        # The first two would end the very call, and the last would close a cycle of edges.
        parents = {edge.child: edge.parent for edge in player.world.disk.edges.all()}
        above = threads.get(actor)
        while above and above != threads.get(target):
            above = parents.get(above)
        return above is None
    return True


def shrink(script: Script, differs: Callable[[Script], bool]) -> Script:
    """Leaves out steps for as long as the difference stays."""
    while smaller := next(filter(differs, _without_some(script)), None):
        script = smaller
    return script


def _without_some(script: Script) -> Iterator[Script]:
    steps = script.steps
    sizes = itertools.takewhile(bool, (len(steps) >> halvings for halvings in itertools.count(1)))
    for size in sizes:
        for start in reversed(range(0, len(steps), size)):
            yield attrs.evolve(script, steps=steps[:start] + steps[start + size :])
