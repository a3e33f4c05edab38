"""The file of failures that a team has accepted for now."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pytest

FORMAT, VERSION = "hocket-baseline", 1


class Entry(NamedTuple):
    """It has no line number, so that an edit elsewhere in the file leaves it as it is."""

    test: str
    failure: str  # Its kind, and the name of its exception or invariant.
    code: str  # The line that raised it.


def read(path: Path) -> frozenset[Entry]:
    try:
        data = json.loads(path.read_bytes())
        if data["format"] != FORMAT:
            raise KeyError
        if data["version"] != VERSION:
            raise pytest.UsageError(
                f"The baseline {path} has version {data['version']!r}, and this Hocket reads "
                f"version {VERSION}."
            )
        entries = frozenset(Entry(**it) for it in data["failures"])
        if not all(type(field) is str for entry in entries for field in entry):
            raise TypeError
    except OSError as error:
        advice = " Make it with --hocket-accept." * isinstance(error, FileNotFoundError)
        raise pytest.UsageError(
            f"The baseline {path} cannot be read: {error.strerror}.{advice}"
        ) from None
    except ValueError as error:
        raise pytest.UsageError(f"The baseline {path} is not JSON: {error}.") from None
    except (KeyError, TypeError):
        raise pytest.UsageError(
            f"{path} is no baseline of Hocket's, whose entries have a test, a failure and a code."
        ) from None
    return entries


def text_of(entries: Iterable[Entry]) -> str:
    failures = [entry._asdict() for entry in sorted(entries)]
    return json.dumps({"format": FORMAT, "version": VERSION, "failures": failures}, indent=2) + "\n"
