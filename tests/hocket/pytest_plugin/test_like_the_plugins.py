"""Generated fixtures do under the marker what they do under pytest-trio, and under AnyIO."""

import json
from random import Random

import pytest

PRELUDE = """
import contextvars, json, logging, os, pathlib
COLOUR = contextvars.ContextVar("colour", default="none")
FILE = pathlib.Path("real.json")
REAL = json.loads(FILE.read_text()) if FILE.exists() else None
SEEN = {}

@pytest.fixture
def anyio_backend():
    return "trio"

def note(events, what, caplog):
    task = trio.lowlevel.current_task() if trio.lowlevel.in_trio_task() else None
    tasks = events[0]
    if task not in tasks:
        tasks.append(task)
    logging.warning(what)
    print(what)
    phases = [len(caplog.get_records(it)) for it in ("setup", "call", "teardown")]
    events.append([what, COLOUR.get(), tasks.index(task), len(caplog.records), phases])

@pytest.fixture(autouse=True)
def events(request, caplog):
    yield (events := [[None]])
    if REAL is None:
        SEEN[request.node.nodeid] = events[1:]
        pathlib.Path("seen.json").write_text(json.dumps(SEEN))
    else:
        hocket.sometimes("as it really goes", events[1:] == REAL[request.node.nodeid])
        if request.cls.has_one_order:
            assert events[1:] == REAL[request.node.nodeid]
"""


def fixture(rng, name, earlier):
    is_async, yields, colours = (rng.random() < 0.5 for _ in range(3))
    used = rng.sample(earlier, rng.randint(0, min(2, len(earlier))))
    pause = ["await checkpoint()"] * (is_async and name == "a")  # Or a proof would take long.
    body = [f"note(events, 'set up {name}', caplog)", *pause]
    body += [f"token = COLOUR.set('{name}')"] * colours
    if yields:
        body += ["yield", *pause, f"note(events, 'tear down {name}', caplog)"]
        body += ["COLOUR.reset(token)"] * colours
    elif colours and not is_async:  # Or it would colour the later tests.
        body += ["request.addfinalizer(lambda: COLOUR.set('none'))"]
    arguments = ", ".join(["self", "request", "events", "caplog", *used])
    lines = [f"@pytest.fixture(autouse={rng.random() < 0.2})"]
    lines += [f"{'async ' * is_async}def {name}({arguments}):", *(f"    {it}" for it in body)]
    return lines, is_async, used


def generate(seed, runner):
    rng, lines, in_trio = Random(seed), [], set()
    names = ["a", "b", "c", "d"][: rng.randint(1, 4 if runner == "anyio" else 3)]
    for number, name in enumerate(names):
        more, is_async, used = fixture(rng, name, names[:number])
        lines += more
        in_trio |= {name} if is_async or in_trio & {*used} else set()
    wanted = rng.sample([*names, "capsys"], rng.randint(1, len(names) + 1))
    lines += [
        f"has_one_order = {runner == 'anyio' or len(in_trio) < 2}",
        f"@pytest.mark.{runner}",
        "@pytest.mark.hocket(prove=True, off=REAL is None)",
        f"async def test_it({', '.join(['self', 'events', 'caplog', *wanted])}):",
        "    note(events, 'the test', caplog)",
        "    COLOUR.set('of the test')",
        *["    events.append(capsys.readouterr().out)"] * ("capsys" in wanted),
    ]
    return "\n".join([f"class Test{seed}:", *(f"    {line}" for line in lines), ""])


def compare(project, runner, seeds):
    """Returns the session under the marker."""
    project.write(PRELUDE + "".join(generate(seed, runner) for seed in seeds))
    other = "anyio" if runner == "trio" else "trio"
    project.run("-p", f"no:{other}").assert_outcomes(passed=len(seeds))
    seen = json.loads((project.path / "seen.json").read_text())
    assert len(seen) == len(seeds)
    (project.path / "real.json").write_text(json.dumps(seen))
    return project.run("-p", f"no:{other}")


@pytest.mark.parametrize("runner", ["trio", "anyio"])
@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 150), marks=pytest.mark.soundness)], ids=len
)
def test_generated_fixtures(project, runner, seeds):
    session = compare(project, runner, seeds)
    session.assert_outcomes(passed=len(seeds))
    assert "NEVER REACHED" not in session.stdout.str()


def test_the_comparison_notices_logs_that_are_not_kept_by_phase(project, monkeypatch):
    from hocket.pytest_plugin.leftovers import LateEffects

    monkeypatch.setattr(LateEffects, "begin_phase", lambda *_: None)
    session = compare(project, "anyio", range(2))
    assert session.parseoutcomes()["failed"] == 2
