"""Gets Codex from its makers' package on npm."""

import subprocess
from pathlib import Path

VERSIONS = {"codex-0.146": "0.146.0", "codex-0.177": "0.177.4"}
"""The release that each design is held against."""

FOLDER = Path(".venv/codex")


def install(version: str) -> None:
    if not _binaries(version):
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        options.append(f"--prefix={FOLDER / version}")
        subprocess.run(["npm", "install", *options, f"@openai/codex@{version}"], check=True)


def binary(version: str) -> Path:
    return _binaries(version)[0].resolve()


def _binaries(version: str) -> list[Path]:
    return list((FOLDER / version).glob("node_modules/@openai/codex-linux-*/vendor/*/bin/codex"))
