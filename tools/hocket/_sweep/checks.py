"""A teacher's file of checks, which `hocket mark` and the playground both judge by."""

import ast
from collections.abc import Mapping, Sequence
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
    sometimes: dict[str, list[str]]  # Those that each check names, as no run may get to call them.

    @classmethod
    def read(cls, source: bytes, file: str, only: str = "") -> "Checks":
        """Without running it, as it imports a student's file."""
        try:
            body = ast.parse(source, file).body
        except (SyntaxError, ValueError) as error:
            raise Refused(f"{file} is not Python: {error}.") from None
        defined = {it.name: it for it in body if isinstance(it, ast.AsyncFunctionDef)}
        if only and only not in defined:
            raise Refused(f"{file}: {unknown('async function', only, defined)}")
        if not (names := [only] if only else [it for it in defined if it.startswith("check")]):
            raise Refused(f"{file} has no async function whose name begins with `check`.")
        return cls(
            source,
            {it: (ast.get_docstring(defined[it]) or "").partition("\n")[0] for it in names},
            Settings(faults=_setting(body, "FAULTS", file) or (), out=None).faults,
            bool(_setting(body, "ISOLATED", file)),
            {it: _sometimes_in(defined[it]) for it in names},
        )

    def judged(
        self, check: str, verdict: str, message: str, counts: Mapping[str, int]
    ) -> tuple[str, str]:
        """A program that does nothing has no race, so what must sometimes happen counts too."""
        counts = {**dict.fromkeys(self.sometimes[check], 0), **counts}
        if verdict in PASSING and (unreached := [it for it in counts if not counts[it]]):
            return (
                "unreached",
                f"This must sometimes happen, and never did: {'; '.join(unreached)}.",
            )
        return verdict, message


def _sometimes_in(check: ast.AST) -> list[str]:
    return [
        str(call.args[0].value)
        for call in ast.walk(check)
        if isinstance(call, ast.Call)
        and ast.unparse(call.func) in ("sometimes", "hocket.sometimes")
        if call.args and isinstance(call.args[0], ast.Constant)
    ]


def _setting(body: Sequence[ast.stmt], name: str, file: str) -> Any:
    for node in reversed(body):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            try:
                return ast.literal_eval(node.value)
            except (ValueError, TypeError):
                raise Refused(f"{file}:{node.lineno}: {name} must be a literal.") from None
    return None
