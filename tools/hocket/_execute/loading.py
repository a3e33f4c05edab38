"""Imports `path/file.py:name` and `package.module:name`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from hocket._data.errors import Refused
from hocket._data.story import Place
from hocket._data.text import unknown
from hocket._engine import active, error_text, raising_line


def load(reference: str) -> object:
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise Refused(f"{reference!r} should be path/file.py:name or package.module:name.")
    found: object = load_module(source)
    for part in name.split("."):
        if not hasattr(found, part):
            public = [known for known in dir(found) if not known.startswith("_")]
            raise Refused(f"{source}: {unknown('name', part, public)}")
        found = getattr(found, part)
    return found


def load_module(source: str) -> ModuleType:
    active.importing = True
    try:
        return _import_file(Path(source)) if is_file(source) else _import_module(source)
    except Refused:
        raise
    except (Exception, SystemExit) as error:
        raise Refused(f"Importing {source} failed{_where(error)}\n{error_text(error)}") from None
    finally:
        active.importing = False


def is_file(source: str) -> bool:
    return source.endswith(".py") or Path(source).name != source


def _import_module(name: str) -> ModuleType:
    _search_first(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise Refused(f"There is no file {path}.")
    path = path.resolve()
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    parts = path.relative_to(root).with_suffix("").parts
    _search_first(root)
    if len(parts) > 1:  # Part of a package, so its relative imports must work.
        return importlib.import_module(".".join(parts))
    name = path.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise Refused(f"{path} is not a Python file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _where(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        place = Place.at(error.filename, error.lineno, "")
    elif line := raising_line(error):
        place = Place.at(*line)
    else:
        return ":"
    return f" at {place.file}:{place.line}:\n    {place.code}"
