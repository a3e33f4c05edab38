"""The options of a search, checked once."""

import math
import os
import re
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from hocket._data.errors import Refused
from hocket._data.model import Model
from hocket._data.text import describe, unknown
from hocket._world import BUDGETED_KINDS, FAULT_KINDS
from hocket._world.faults import MOST_BUDGET
from hocket.strategies import Strategy

DEFAULT_RUNS = 1_000
DEFAULT_MAX_STEPS = 100_000
DEFAULT_CUT_OFF = 10_000  # Likewise, in a proof.
MOST_MAX_STEPS = 5_000_000
DEFAULT_MAX_STATES = 1_000_000
DEFAULT_STEP_SECONDS = 5.0
DEFAULT_SLACK = 0.1
MOST_SLACK = 10**9
DEFAULT_OUT = ".hocket"
MOST_WORKERS = 256

Allowed = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def _whole_number(least: float, most: float = math.inf) -> Any:
    def check(_: object, field: "attrs.Attribute[Any]", value: object) -> None:
        if value is not None and (type(value) is not int or not least <= value <= most):
            limits = f" from {least:,}" if least > -math.inf else ""
            limits += f" to {most:,}" if most < math.inf else limits and " up"
            option = field.name.replace("_", "-")
            raise Refused(f"{option} must be a whole number{limits}, not {describe(value)}.")

    return check


def _check_seconds(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
    if value is not field.default and not (isinstance(value, int | float) and 0 < value < math.inf):
        option = field.name.replace("_", "-")
        raise Refused(f"{option} must be a number above zero, not {describe(value)}.")


def _slack(given: float) -> float:
    if type(given) not in (int, float) or not 0 <= given <= MOST_SLACK:
        raise Refused(f"slack must be seconds from 0 to {MOST_SLACK:,}, not {describe(given)}.")
    return float(given)


def _fault_kinds(given: str | Iterable[str]) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    text = ",".join(map(str, given if several else [given]))
    kinds = {kind.strip() for kind in text.split(",")} - {""}
    for kind, equals, budget in (entry.partition("=") for entry in sorted(kinds)):
        if kind not in FAULT_KINDS:
            raise Refused(unknown("fault", kind, FAULT_KINDS))
        if equals and kind not in BUDGETED_KINDS:
            raise Refused(f"The fault {kind} takes no budget.")
        if equals and not (re.fullmatch("[0-9]{1,4}", budget) and int(budget) <= MOST_BUDGET):
            limits = f"a whole number from 0 to {MOST_BUDGET:,}"
            raise Refused(f"The budget of {kind} must be {limits}, not {describe(budget)}.")
        if equals and sum(entry.startswith(f"{kind}=") for entry in kinds) > 1:
            raise Refused(f"The fault {kind} is given two budgets.")
    return tuple(sorted(kinds))


def _allowed(given: Allowed) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    entries: list[Any] = list(given) if several else [given]  # type: ignore[arg-type]
    for entry in entries:
        if not isinstance(entry, str | os.PathLike) or not os.fspath(entry) or "\0" in str(entry):
            raise Refused(f"allow takes paths and names of commands, not {describe(entry)}.")
    return tuple(os.path.expanduser(os.fsdecode(entry)) for entry in entries)


def _workers(given: int | str) -> int | str:
    workers = int(given) if isinstance(given, str) and re.fullmatch("[0-9]{1,9}", given) else given
    if workers != "auto" and not (type(workers) is int and 1 <= workers <= MOST_WORKERS):
        raise Refused(
            f"workers must be auto or a whole number from 1 to {MOST_WORKERS}, "
            f"not {describe(given)}."
        )
    return workers


def _check_cluster(settings: "Settings", _: object, address: Any) -> None:
    if address is None:
        return
    if not (isinstance(address, str) and address.strip()):
        raise Refused(f"cluster must be a Dask scheduler's address, not {describe(address)}.")
    if settings.workers not in (1, "auto"):
        raise Refused("A search on a cluster uses all its workers, so leave out workers.")


def _seed(given: int | None) -> int:
    return secrets.randbelow(10**9) if given is None else given


def _from_now(model: Model) -> Model:
    return model.from_now()


def writable_folder(given: str | os.PathLike[str] | None, what: str = "Traces") -> Path | None:
    if given is None:
        return None
    folder = Path(given)
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        reason = "is not writable" if existing.is_dir() else "is not a folder"
        raise Refused(f"{what} cannot be saved in {folder}: {existing} {reason}.")
    return folder


def _graph_file(given: str | os.PathLike[str] | None) -> Path | None:
    if given is None:
        return None
    if (path := Path(given).absolute()).suffix.lower() not in (".dot", ".json") or path.is_dir():
        raise Refused(f"The graph {given} should be a file that ends in .dot or .json.")
    writable_folder(path.parent, "A graph")
    return path


@attrs.frozen(kw_only=True)
class Settings:
    seed: int = attrs.field(default=None, converter=_seed, validator=_whole_number(-math.inf))
    runs: int | None = attrs.field(default=None, validator=_whole_number(1))
    seconds: float | None = attrs.field(default=None, validator=_check_seconds)
    strategy: str | type[Strategy] = "auto"
    faults: tuple[str, ...] = attrs.field(default=(), converter=_fault_kinds)
    slack: float = attrs.field(default=DEFAULT_SLACK, converter=_slack)
    max_steps: int = attrs.field(
        default=DEFAULT_MAX_STEPS, validator=_whole_number(1, MOST_MAX_STEPS)
    )
    step_seconds: float = attrs.field(default=DEFAULT_STEP_SECONDS, validator=_check_seconds)
    model: Model = attrs.field(default=Model(collects=True), converter=_from_now)
    allow: tuple[str, ...] = attrs.field(default=(), converter=_allowed)
    forks: str = ""  # Why each run needs a fork, once that is known.
    most_objects: float = math.inf  # To walk at first. Past it, only one run can be made.
    plain: bool = True
    equal_readings: bool = False  # Whether a plain run has failed by reading one time twice.
    keep_going: bool = False
    shrink: bool = True
    save_passing: bool = False
    isolated: bool = False
    bound: int | None = attrs.field(default=None, validator=_whole_number(0))
    max_states: int = attrs.field(default=DEFAULT_MAX_STATES, validator=_whole_number(1))
    resume: bool = False
    graph: Path | None = attrs.field(default=None, converter=_graph_file)
    unexercised: bool = False
    out: Path | None = attrs.field(default=Path(DEFAULT_OUT), converter=writable_folder)
    workers: int | str = attrs.field(default=1, converter=_workers)
    cluster: str | None = attrs.field(default=None, validator=_check_cluster)

    @property
    def parallel(self) -> bool:
        return self.workers != 1 or self.cluster is not None
