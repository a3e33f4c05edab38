"""The `hocket` command. It may start again at once, so this module imports next to nothing."""

import gc
import os
import sys


def main() -> None:
    if {"run", "prove", "sweep", "replay", "play"} & set(sys.argv[1:2]):
        _fix_string_hashes()
    # Hocket's own modules make no garbage and last to the end, so no collection need look at them.
    gc.disable()
    from hocket._data.errors import Refused
    from hocket.cli.commands import COMMANDS, app, module_of

    try:
        for name in COMMANDS.keys() & sys.argv[1:2]:
            module_of(name)
    except Refused as refusal:  # Of the interpreter.
        print(f"refused  {refusal}", file=sys.stderr)
        sys.exit(2)
    gc.freeze()
    gc.enable()
    app(prog_name="hocket")


def _fix_string_hashes() -> None:
    """Starts again if need be, since a program that uses the hashes of strings must replay."""
    chosen = "PYTHONHASHSEED" in os.environ
    if (chosen and not sys.flags.ignore_environment) or "bdb" in sys.modules:
        return  # A debugger would start again too.
    command = [sys.executable, *sys.orig_argv[1:]]
    if sys.flags.ignore_environment:
        if command[1] != "-E":  # As pipx starts its scripts.
            return
        del command[1]
        for name in [name for name in os.environ if name.startswith("PYTHON")]:
            if name != "PYTHONHASHSEED":
                del os.environ[name]
    os.environ.setdefault("PYTHONHASHSEED", "0")
    if os.name == "posix":
        os.execv(sys.executable, command)
    import subprocess

    sys.exit(subprocess.call(command))
