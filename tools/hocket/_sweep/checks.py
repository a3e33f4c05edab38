"""A teacher's file of checks, which `hocket mark` and the playground both judge by."""

import ast
from collections.abc import Sequence
from typing import Any

import attrs

from hocket._data.errors import Refused
from hocket._data.text import unknown
from hocket._execute.settings import Settings

PASSING = ("passed", "proved")


@attrs.frozen
class Checks:
    source: bytes
    promises: dict[str, str]  # Each check's name, with the first line of its docstring.
    faults: tuple[str, ...]
    isolated: bool

    @classmethod
    def read(cls, source: bytes, file: str, only: str = "") -> "Checks":
        """Without running it, as it imports a student's file."""
        try:
            body = ast.parse(source, file).body
        except (SyntaxError, ValueError) as error:
            raise Refused(f"{file} is not Python: {error}.") from None
        defined = {
            node.name: (ast.get_docstring(node) or "").partition("\n")[0]
            for node in body
            if isinstance(node, ast.AsyncFunctionDef)
        }
        if only and only not in defined:
            raise Refused(f"{file}: {unknown('async function', only, defined)}")
        if not (names := [only] if only else [it for it in defined if it.startswith("check")]):
            raise Refused(f"{file} has no async function whose name begins with `check`.")
        return cls(
            source,
            {name: defined[name] for name in names},
            Settings(faults=_setting(body, "FAULTS", file) or (), out=None).faults,
            bool(_setting(body, "ISOLATED", file)),
        )


def _setting(body: Sequence[ast.stmt], name: str, file: str) -> Any:
    for node in reversed(body):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            try:
                return ast.literal_eval(node.value)
            except (ValueError, TypeError):
                raise Refused(f"{file}:{node.lineno}: {name} must be a literal.") from None
    return None


def judged(verdict: str, message: str, unreached: Sequence[str]) -> tuple[str, str]:
    """A program that does nothing has no race, so what must sometimes happen counts too."""
    if verdict in PASSING and unreached:
        return "unreached", f"This must sometimes happen, and never did: {'; '.join(unreached)}."
    return verdict, message
