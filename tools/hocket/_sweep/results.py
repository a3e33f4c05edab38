"""The file that keeps a sweep's rows, and from which the sweep goes on."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import charset_normalizer
import filelock

from hocket._data.errors import Refused
from hocket._data.text import describe, printable
from hocket._execute.settings import writable_folder
from hocket._sweep.grid import Cell
from hocket._sweep.rows import (
    COUNTS,
    NAMES,
    SOMETIMES,
    VERSION,
    Row,
    identity,
    is_number,
    measurement_of,
    names_in,
    row_of,
    settings_of,
)
from hocket._sweep.sheet import JsonLines, Sheet, Unreadable
from hocket._sweep.spreadsheet import Spreadsheet

MOST_BYTES = 512 * 2**20
_FORMATS: dict[str, type[Sheet]] = {".csv": Spreadsheet, ".jsonl": JsonLines}
_VERDICTS = ("passed", "proved", "failed", "refused", "incomplete")


class Results:
    """Nothing that the file holds is dropped or changed, be it another grid's or the user's own."""

    _sheet: Sheet
    _stamp: tuple[int, int] | None  # The file's size and time when it was last read or written.

    def __init__(self, path: Path, cells: Sequence[Cell]) -> None:
        self._path = path
        self._positions = {cell: position for position, cell in enumerate(cells)}
        self._targets = {cell.target.name for cell in cells}
        self._read()

    def finished(self) -> dict[Cell, Row]:
        cells = {place: (cell, how) for cell in self._positions for place, how in [identity(cell)]}
        rows: dict[Cell, Row] = {}
        for line, stamp in self._sheet.stamped():
            place, _, how = stamp.lower().removeprefix("cell-").partition("-")
            if place in cells and len(how) == len(cells[place][1]):
                cell, wanted = cells[place]
                try:
                    found = self._sheet.row(line)
                    _check_version(found)
                    if how != wanted:
                        raise Unreadable(f"it was made with {_difference(cell, found)}")
                    made_with = str(found.get("versions") or "")
                    rows.setdefault(cell, row_of(cell, measurement_of(_checked(found)), made_with))
                except Unreadable as problem:
                    raise Refused(
                        f"{self._path}, line {line:,}: {printable(str(problem))}. "
                        "Name another file, or delete that row to run it again."
                    ) from None
        return rows

    def add(self, cell: Cell, row: Row) -> None:
        if self._stamp != self._status():  # Someone has saved it in the meantime.
            self._read()
        self._added.append(self._positions[cell])
        text = self._sheet.add(row)
        if text is None or len(self._added) == 1:  # What was read may have had another encoding.
            self._write()
            return
        with self._reporting("written"), self._path.open("a", encoding="utf-8", newline="") as file:
            file.write(text)
        self._stamp = self._status()

    def sort(self) -> None:
        """Puts the new rows in the grid's order, as workers finish in any."""
        if self._added and self._stamp == self._status():
            self._sheet.sort_last(sorted(range(len(self._added)), key=self._added.__getitem__))
            self._write()

    def _status(self) -> tuple[int, int] | None:
        if not self._path.exists():
            return None
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns

    def _read(self) -> None:
        self._added: list[int] = []
        with self._reporting("read"):
            self._stamp = self._status()
            if self._stamp and (self._stamp[0] > MOST_BYTES or not self._path.is_file()):
                raise Refused(f"{self._path} is not a file of at most {MOST_BYTES // 2**20} MiB.")
            content = self._path.read_bytes() if self._stamp else b""
        decoded = charset_normalizer.from_bytes(content, threshold=1.0).best()
        try:
            if decoded is None:
                raise Unreadable("it is not text")
            text = str(decoded).removeprefix("\ufeff").rstrip("\0")
            self._sheet = _FORMATS[self._path.suffix.lower()](text, self._targets)
        except Unreadable as problem:
            raise Refused(f"{self._path} is left as it is: {problem}. Name another file.") from None

    def _write(self) -> None:
        target = self._path.resolve()
        with self._reporting("written"), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            with open(whole := Path(scratch, "rows"), "w", encoding="utf-8", newline="") as file:
                file.write(self._sheet.text())
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, whole)
            whole.replace(target)
        self._stamp = self._status()

    @contextmanager
    def _reporting(self, done: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Refused(f"{self._path} cannot be {done}: {error.strerror}.") from None


@contextmanager
def open_results(path: Path, cells: Sequence[Cell]) -> Iterator[Results]:
    if path.suffix.lower() not in _FORMATS:
        raise Refused(f"The name {path} should end in .csv or .jsonl.")
    writable_folder(path.parent, "Results")
    lock = filelock.FileLock(path.resolve().with_name(f".{path.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise Refused(f"Another sweep is writing {path}.") from None
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}.") from None
    try:
        yield Results(path, cells)
    finally:
        with suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()


def _check_version(row: Row) -> None:
    if (version := row.get("format_version")) not in (None, VERSION):
        raise Unreadable(f"its format_version is {describe(version, 20)}, and this Hocket reads 1")


def _difference(cell: Cell, found: Row) -> str:
    for name, wanted in settings_of(cell).items():
        was, now = ("" if it is None else str(it) for it in (found.get(name), wanted))
        if was.lower().removesuffix(".0") != now.lower().removesuffix(".0"):
            if name == "code":
                return "other code, as the program or the strategy has been edited since"
            return f"{name} {describe(was or 'none', 40, str)}, not {now or 'none'}"
    return "other settings"


def _checked(row: Row) -> Row:
    row = {**row, "verdict": str(row.get("verdict")).lower()}
    if row["verdict"] not in _VERDICTS:
        raise Unreadable(f"{describe(row['verdict'], 40)} is not a verdict")
    for name, value in row.items():
        if value is not None and is_number(name):
            most = 1 if name.startswith(SOMETIMES) else math.inf
            fits = type(value) in (int, float) and 0 <= value <= most and value < math.inf
            if not fits or (name in COUNTS and value % 1):
                raise Unreadable(f"{name} cannot be {describe(value, 40)}")
            row[name] = int(value) if name in COUNTS else float(value)
    needed = ["runs", "failures", *(["first_failure"] if row["verdict"] == "failed" else [])]
    for name in needed + [one for one in names_in(row.get(NAMES)) if one.startswith(SOMETIMES)]:
        if row.get(name) is None:
            raise Unreadable(f"it has no value for {name}")
    if row["failures"] > row["runs"] or bool(row["failures"]) != (row["verdict"] == "failed"):
        raise Unreadable(f"its verdict does not fit {row['failures']} of {row['runs']} failures")
    return row
