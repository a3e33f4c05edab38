"""What a student hands in: a file, a folder or a zip. It is only read, never unpacked."""

import os
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import attrs

from hocket._data.errors import Refused
from hocket._data.text import describe, shorten

STUDENT, TABLE, MARKED = "student.py", "marks.csv", ".marked"
_MOST_FILES, _MOST_FILE_BYTES, _MOST_BYTES, _MOST_ZIP_BYTES = 200, 2**20, 8 * 2**20, 100 * 2**20

_Opener = Callable[[], IO[bytes]]


@attrs.frozen
class Submission:
    program: bytes  # What the checks import as `student`.
    modules: dict[PurePosixPath, bytes]  # The Python files beside and below it, itself among them.


def submissions_in(folder: Path, teachers: Collection[Path]) -> list[Path]:
    """`teachers` are the paths that are no student's."""
    if not folder.is_dir():
        raise Refused(f"There is no folder {folder}.")
    own = {path.resolve() for path in teachers}
    found = sorted(
        path
        for path in folder.iterdir()
        if (path.suffix.lower() in (".py", ".zip") or path.is_dir())
        and not (_is_litter(path.name) or path.resolve() in own or _is_output(path))
    )
    if not found:
        raise Refused(f"{folder} has no .py files, folders or zips.")
    return found


def _is_output(path: Path) -> bool:
    return path.suffix == MARKED or (os.path.exists(path / TABLE) and any(path.glob(f"*{MARKED}")))


def read(path: Path, wanted: str | None) -> Submission:
    """`wanted` is the name of the file to check, where a student has several."""
    try:
        with ExitStack() as opened:
            if path.is_dir():
                files = dict(_in_folder(path, ".py"))
                zips = [] if files else list(_in_folder(path, ".zip"))
                if len(zips) == 1:  # As a course's site hands them out.
                    files = _in_zip(path / zips[0][0], opened)
            elif not path.is_file():
                raise Refused("It is not a file.")
            elif path.suffix.lower() == ".zip":
                files = _in_zip(path, opened)
            else:
                return Submission(_content(path.name, partial(_open, path)), {})
            return _submission(files, wanted)
    except (BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise Refused(f"Its zip is damaged: {error}.") from None


def _submission(files: dict[PurePosixPath, _Opener], wanted: str | None) -> Submission:
    if len(files) > _MOST_FILES:
        raise Refused(f"It has more than {_MOST_FILES} Python files.")
    program = _program_among(files, wanted)
    modules: dict[PurePosixPath, bytes] = {}
    for name, opener in files.items():
        if name.is_relative_to(program.parent):
            modules[name.relative_to(program.parent)] = _content(str(name), opener)
            if sum(map(len, modules.values())) > _MOST_BYTES:
                raise Refused("Its Python files are over 8 MiB in all.")
    return Submission(modules[PurePosixPath(program.name)], modules)


def _program_among(files: Collection[PurePosixPath], wanted: str | None) -> PurePosixPath:
    if not files:
        raise Refused("It has no .py file.")
    named = [it for it in files if it.name.casefold() == (wanted or STUDENT).casefold()]
    top = min((len(it.parts) for it in named), default=0)
    fitting = [it for it in named if len(it.parts) == top] or list(files)
    if len(fitting) == 1:
        return fitting[0]
    listed = shorten(", ".join(sorted(map(str, fitting))), 200)
    if named:
        raise Refused(f"It has several files of one name: {listed}.")
    raise Refused(f"It has no {wanted or STUDENT}. Name one of these with --file: {listed}.")


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _content(name: str, opener: _Opener) -> bytes:
    with opener() as file:
        content = file.read(_MOST_FILE_BYTES + 1)  # A zip may lie about the size.
    if len(content) > _MOST_FILE_BYTES:
        raise Refused(f"{name} is over 1 MiB.")
    return content


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "site-packages", "venv")


def _in_folder(folder: Path, suffix: str) -> Iterator[tuple[PurePosixPath, _Opener]]:
    """A link is passed over, since it could lead to anyone's file."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_litter(name)]
        for path in (Path(parent, name) for name in names if not _is_litter(name)):
            if path.suffix.lower() == suffix and path.is_file() and not path.is_symlink():
                yield PurePosixPath(*path.relative_to(folder).parts), partial(_open, path)


def _in_zip(path: Path, opened: ExitStack) -> dict[PurePosixPath, _Opener]:
    if path.stat().st_size > _MOST_ZIP_BYTES:
        raise Refused("Its zip is over 100 MiB.")
    archive, files = opened.enter_context(ZipFile(path)), dict[PurePosixPath, _Opener]()
    for entry in archive.infolist():
        name = PurePosixPath(entry.filename.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts or ":" in "".join(name.parts[:1]):
            raise Refused(f"Its zip has a path that leads outside: {describe(entry.filename, 80)}.")
        if entry.is_dir() or name.suffix.lower() != ".py" or any(map(_is_litter, name.parts)):
            continue
        if entry.flag_bits & 1:
            raise Refused("Its zip needs a password.")
        # The other methods unpack a whole block at once, however large it is.
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise Refused("Its zip is not compressed in the usual way, with deflate.")
        files[name] = partial(archive.open, entry)
    return files
