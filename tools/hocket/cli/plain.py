"""Converts the values of a well-formed command line without Typer's validators.

Typer builds those with Pydantic, which takes longer to import than Trio does. So Typer only splits
the line, and reads it in full if anything about it is unusual, such as a mistake or `--help`.
"""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args, get_origin

import typer
from typer.core import TyperCommand
from typer.models import ArgumentInfo, OptionInfo

_FORMS: dict[Callable[[str], object], str] = {
    int: r"-?[0-9]{1,30}",
    float: r"[0-9]{1,30}(\.[0-9]+)?",
    str: r"(?s:.*)",
    Path: r"[^\0]+",
}
_ONLY_FOR_SHOW = {"default", "param_decls", "help", "metavar"}


def command_app() -> typer.Typer:
    return typer.Typer(add_completion=False, rich_markup_mode=None)


class _Unusual(Exception):
    pass


class PlainCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        assert self.callback is not None
        given, extra, _ = self.make_parser(ctx).parse_args(list(args))
        declared = inspect.signature(self.callback).parameters
        try:
            values = {name: _value(it, given.get(name)) for name, it in declared.items()}
            if extra or given.keys() - values.keys():
                raise _Unusual
        except _Unusual:
            return super().parse_args(ctx, args)
        # The command has its own defaults, and an older Typer would trip over one of None.
        ctx.params.update((name, value) for name, value in values.items() if value is not None)
        return []


def _value(parameter: inspect.Parameter, given: object) -> object:
    kind, *details = get_args(parameter.annotation) or (None,)
    if len(details) != 1 or not _is_unconstrained(details[0]):
        raise _Unusual
    if given in (None, ()) and parameter.default is not parameter.empty:
        return parameter.default
    if get_args(kind)[1:] == (type(None),):
        kind = get_args(kind)[0]
    if get_origin(kind) is list and isinstance(given, list | tuple) and given:
        return [_converted(get_args(kind)[0], text) for text in given]
    return given if kind is type(given) is bool else _converted(kind, given)


def _is_unconstrained(info: object) -> bool:
    if type(info) not in (ArgumentInfo, OptionInfo):
        return False
    usual = vars(type(info)())
    return all(usual[name] == vars(info)[name] for name in usual.keys() - _ONLY_FOR_SHOW)


def _converted(kind: Any, text: object) -> object:
    if not (isinstance(text, str) and kind in _FORMS and re.fullmatch(_FORMS[kind], text)):
        raise _Unusual
    return kind(text)
