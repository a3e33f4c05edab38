"""Runs in Pyodide at build time, so that a visitor's browser need not compile Python."""

import py_compile
import sys
import sysconfig
from importlib import import_module
from importlib.util import cache_from_source
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from hocket_playground.posing import pose_as_linux

_USED = ("hocket_playground.session", "hocket._search.proof.proving", "hocket_scenarios")


def write_archives(folder: str) -> None:
    """The standard library and the packages, with bytecode for each module that gets imported."""
    pose_as_linux()
    for name in _USED:
        import_module(name)
    used = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    standard, packages = sysconfig.get_path("stdlib"), Path(sysconfig.get_path("purelib"))
    with ZipFile(standard) as old, ZipFile(f"{folder}/stdlib.zip", "w", ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, source := old.read(name))
            if name.endswith(".py") and f"{standard}/{name}" in used:
                new.writestr(f"{name}c", _compiled(source, f"{standard}/{name}"))
    with ZipFile(f"{folder}/packages.zip", "w", ZIP_DEFLATED) as new:
        for path in sorted(packages.rglob("*")):
            if path.is_file() and path.suffix != ".pyc":
                new.writestr(name := str(path.relative_to(packages)), source := path.read_bytes())
                if str(path) in used:
                    new.writestr(cache_from_source(name), _compiled(source, str(path)))


def _compiled(source: bytes, path: str) -> bytes:
    with TemporaryDirectory() as scratch:
        file, compiled = Path(scratch, "module.py"), Path(scratch, "module.pyc")
        file.write_bytes(source)
        mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
        py_compile.compile(str(file), str(compiled), path, doraise=True, invalidation_mode=mode)
        return compiled.read_bytes()
