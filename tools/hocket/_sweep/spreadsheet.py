"""Results as CSV, which a spreadsheet may have opened and saved in its own way."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from hocket._data.text import describe, printable
from hocket._sweep.rows import NAMES, RATES, TIMES, Row, is_number, names_in, rank
from hocket._sweep.sheet import Sheet, Unreadable

_DELIMITERS = ",;\t|"
_MOST_LINES_ABOVE_THE_HEADER = 50
# What a spreadsheet would take for a formula, here or where a semicolon may split the field.
_FORMULA = re.compile(r"(^|;(?! -))(?=[\s\"]*[=+\-@'\uff1d\uff0b\uff0d\uff20])")
_VALUE = re.compile(r"\s*([\d.(#$][\d\s.,:/%()e+-]*|#\S*|true|false)\s*", re.IGNORECASE)
_GUARD = re.compile(r"(^|;)'")


def as_text(text: str) -> str:
    """With an apostrophe where a spreadsheet would see a formula, a number or a date."""
    text = _FORMULA.sub(r"\1'", printable(text))
    return f"'{text}" if _VALUE.fullmatch(text) else text


class Spreadsheet(Sheet):
    def __init__(self, text: str, targets: Collection[str]) -> None:
        self._delimiter, self._header = ",", 0
        self._lines: list[list[str]] = [[]]
        if text.strip():
            self._delimiter, self._header = _find_header(text)
            self._lines = list(_fields(text, self._delimiter))
        self._own_names: dict[str, str] = {}
        self._index_columns()
        self._recognise_headers()
        if not text.endswith(("\n", "\r")) and self._is_cut_short(targets):
            self._lines.pop()
        rates = (self._field(fields, name) for fields in self._below() for name in (*RATES, *TIMES))
        self._point = "," if any(re.search(r"\d,\d", rate) for rate in rates) else "."

    def stamped(self) -> Iterator[tuple[int, str]]:
        for number, fields in enumerate(self._below(), self._header + 2):
            yield number, self._field(fields, "cell")

    def row(self, line: int) -> Row:
        row: Row = {}
        for name in self._columns:
            text = self._field(self._lines[line - 1], name)
            row[name] = self._number(name, text) if is_number(name) else _unguarded(text)
        return row

    def add(self, row: Row) -> str | None:
        new = False
        for name in row:
            if self._column_of(name) is None:
                self._add_column(name)
                new = True
        fields = [""] * len(self._lines[self._header])
        for name, value in row.items():
            fields[self._column_of(name) or 0] = self._written(value)
        self._lines.append(fields)
        return None if new else self._joined([fields])

    def text(self) -> str:
        text = self._joined(self._lines)
        return text if text.isascii() else f"\ufeff{text}"  # Excel needs this to read UTF-8.

    def _below(self) -> list[list[str]]:
        return self._lines[self._header + 1 :]

    def _column_of(self, name: str) -> int | None:
        return self._columns.get(name if name in self._columns else _column_name(as_text(name)))

    def _index_columns(self) -> None:
        self._columns: dict[str, int] = {}
        for index, name in enumerate(self._lines[self._header]):
            header = _column_name(name)
            self._columns.setdefault(self._own_names.get(header, header), index)

    def _recognise_headers(self) -> None:
        """Matches the names that the rows list with headers in another case or spacing."""
        listings = dict.fromkeys(self._field(fields, NAMES) for fields in self._below())
        listed = dict.fromkeys(name for one in listings for name in names_in(_unguarded(one)))
        written = {_column_name(as_text(name)): name for name in listed}
        self._own_names = {header: written[header] for header in self._columns if header in written}
        missing, spare = defaultdict(list), defaultdict(list)
        for header in written.keys() - self._columns.keys():
            missing[_unstyled(header)].append(written[header])
        for header in self._columns.keys() - written.keys():
            spare[_unstyled(header)].append(header)
        for key, names in missing.items():
            if len(names) == len(spare[key]) == 1:
                self._own_names[spare[key][0]] = names[0]
        self._index_columns()

    def _add_column(self, name: str) -> None:
        place = rank(name) or 0
        later = [i for other, i in self._columns.items() if (rank(other) or 0) > place]
        index = min(later, default=len(self._lines[self._header]))
        self._lines[self._header].insert(index, as_text(name))
        for fields in self._below():
            if index < len(fields):
                fields.insert(index, "")
        self._index_columns()

    def _field(self, fields: list[str], name: str) -> str:
        index = self._columns.get(name, len(fields))
        return fields[index].strip() if index < len(fields) else ""

    def _is_cut_short(self, targets: Collection[str]) -> bool:
        if len(self._lines) <= self._header + 1:
            return False
        last = self._lines[-1]
        if re.fullmatch(r"cell-\w{12}-\w{12}", self._field(last, "cell")):
            return False
        return any(as_text(name).startswith(self._field(last, "target")) for name in targets)

    def _number(self, column: str, text: str) -> float | None:
        if not text:
            return None
        grouping = "." if self._point == "," else ","
        plain = re.sub(rf"(?<=\d)[\s'\u2019{grouping}](?=\d\d\d(?!\d))", "", text.lstrip("'"))
        try:
            number = float(plain.removesuffix("%").replace(self._point, "."))
        except ValueError:
            raise Unreadable(f"{column} is {describe(text, 40)}, which is not a number") from None
        return float(f"{number / 100:.12g}") if plain.endswith("%") else number

    def _written(self, value: object) -> str:
        if isinstance(value, float):
            return repr(value).replace(".", self._point)
        return "" if value is None else as_text(value) if isinstance(value, str) else str(value)

    def _joined(self, lines: list[list[str]]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=self._delimiter, lineterminator="\n").writerows(lines)
        return text.getvalue()


def _unguarded(text: str) -> str:
    return _GUARD.sub(r"\1", text)


def _unstyled(header: str) -> str:
    return re.sub(r"[\s_.-]", "", header.casefold())


def _column_name(text: str) -> str:
    """Hocket's own part of a name is matched whatever its case and spacing."""
    kind, dot, name = _unguarded(text.strip()).partition(".")
    return re.sub(r"[\s-]+", "_", kind.lower()) + dot + name


def _fields(text: str, delimiter: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise Unreadable(f"it is not CSV ({error})") from None


def _find_header(text: str) -> tuple[str, int]:
    start = "\n".join(text.splitlines()[:_MOST_LINES_ABOVE_THE_HEADER])
    for delimiter in _DELIMITERS:
        for index, fields in enumerate(_fields(start, delimiter)):
            if {"cell", "verdict"} <= set(map(_column_name, fields)):
                return delimiter, index
    raise Unreadable(
        "it has no `cell` and `verdict` columns, so it does not hold a sweep's results"
    )
