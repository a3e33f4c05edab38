"""Where a Codex home keeps what, and how one is recognised."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

ARCHIVE = "archived_sessions"

_SETTINGS = {"model_provider", "model_providers", "model_reasoning_effort"}
_SETTINGS |= {"approval_policy", "sandbox_mode"}


def is_codex_home(folder: Path) -> bool:
    if state_database(folder) or any(rollout_files(folder)):
        return True
    # One in which Codex has never run has at most its settings.
    config = folder / "config.toml"
    if not config.is_file():
        return False
    try:
        settings = tomllib.loads(config.read_text("utf-8"))
    except (OSError, ValueError, RecursionError):
        settings = {}
    is_named = folder.resolve().name == ".codex" or os.environ.get("CODEX_HOME") == str(folder)
    return is_named or not _SETTINGS.isdisjoint(settings)


def state_database(home: Path) -> Path | None:
    """The newest: the number in its name is its format."""
    names = (re.fullmatch(r"state_(\d+)\.sqlite", path.name) for path in home.glob("state_*"))
    newest = max(filter(None, names), key=lambda name: int(name[1]), default=None)
    return home / newest[0] if newest else None


def rollout_files(home: Path) -> Iterator[Path]:
    for folder in home / "sessions", home / ARCHIVE:
        for path in folder.rglob("rollout-*.jsonl*"):
            # While a rollout is being compressed, both forms exist.
            is_packed = path.name.endswith(".jsonl.zst") and not path.with_suffix("").exists()
            if path.suffix == ".jsonl" or is_packed:
                yield path
