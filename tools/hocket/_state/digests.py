"""Digests that mean the same in every process."""

import hashlib
import marshal
from types import CodeType
from typing import Any

_MOST_CODES = 50_000
_codes: dict[int, tuple[bytes, CodeType]] = {}


def digest_of(tokens: Any) -> bytes:
    # Version 2 does not record which strings are one object.
    return hashlib.blake2b(marshal.dumps(tokens, 2), digest_size=16).digest()


def code_name(code: CodeType) -> bytes:
    if (known := _codes.get(id(code))) is None:
        if len(_codes) > _MOST_CODES:
            _codes.clear()
        known = _codes[id(code)] = digest_of(_marshallable(code)), code
    return known[0]


def _marshallable(constant: Any) -> object:
    """From Python 3.14 a constant may be a slice, which version 2 refuses. None is a list."""
    if type(constant) is CodeType:
        return [constant.replace(co_consts=()), _marshallable(constant.co_consts)]
    if type(constant) is slice:
        return [constant.start, constant.stop, constant.step]
    return tuple(map(_marshallable, constant)) if type(constant) is tuple else constant
