"""What a run leaves with pytest. It does so in a child, so the caller's pytest must be told."""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest
from _pytest.logging import caplog_handler_key, caplog_records_key

from hocket._boundary import Boundary, Portable, Service
from hocket._engine import Patches, active, uncontrolled


class LateEffects:
    shows_output = False  # Of the runs that are made while this is set.

    def __init__(self, item: pytest.Item, kept: Mapping[str, object], patches: Patches) -> None:
        self._item = item
        self._properties, self._markers = len(item.user_properties), len(item.own_markers)
        self._captures = [it for it in kept.values() if isinstance(it, pytest.CaptureFixture)]
        plugins = item.config.pluginmanager
        capture, logging = map(plugins.get_plugin, ("capturemanager", "logging-plugin"))
        self._capture: Any = capture if capture and capture.is_globally_capturing() else None
        self._log: Any = logging and logging.report_handler
        self._tell, self._show = Service(self._hear), Service(self._write)
        self._has_told = False
        self._before_capture: list[Any] = []
        if factory := getattr(item.config, "_tmp_path_factory", None):
            usual = factory.getbasetemp
            patches.replace(
                factory,
                "getbasetemp",
                lambda: Path(tempfile.gettempdir()) if active.run or Boundary.around else usual(),
            )

    @property
    def streams(self) -> list[int]:
        """Those that capturing has set aside, for a debugger or for `capsys.disabled`."""
        captures = [getattr(it, "_capture", None) for it in self._captures]
        captures.append(getattr(self._capture, "_global_capturing", None))
        each = [getattr(it, name, None) for it in captures for name in ("in_", "out", "err")]
        by_descriptor: list[Any] = [it for it in each if hasattr(it, "targetfd_save")]
        return [
            number for it in by_descriptor for number in (it.targetfd_save, it.tmpfile.fileno())
        ]

    def clear(self) -> None:
        del self._item.user_properties[self._properties :]
        del self._item.own_markers[self._markers :]
        self._before_capture.clear()
        for capture in self._captures:
            capture.readouterr()
        if self.shows_output:
            self.forget_output()

    def begin_phase(self, when: str) -> None:
        """pytest keeps the log records of set-up, the call and teardown apart."""
        if (records := self._item.stash.get(caplog_records_key, None)) is not None:
            handler = self._item.stash[caplog_handler_key]
            handler.reset()
            if when == "setup":
                records.clear()
            records[when] = handler.records

    def begin_capture(self, capture: "pytest.CaptureFixture[Any]") -> None:
        """It was set up before the run, and must not have what earlier fixtures printed."""
        self._before_capture.append(capture.readouterr())

    def hand_over(self) -> None:
        """Called after each run."""
        item = self._item
        properties, markers = (
            item.user_properties[self._properties :],
            item.own_markers[self._markers :],
        )
        with uncontrolled():
            if properties or markers or self._has_told:
                self._has_told = bool(properties or markers)
                self._tell(_portable(properties), _portable(markers))
            if self.shows_output:
                captured = self._before_capture + [it.readouterr() for it in self._captures]
                captured[:0] = [self._capture.read_global_capture()] if self._capture else []
                texts = [[_text(part) for part in parts] for parts in captured]
                self._show(texts, self._log.stream.getvalue() if self._log else "")

    def forget_output(self) -> None:
        if self._capture:
            self._capture.read_global_capture()
        if self._log:
            self._log.reset()

    def _hear(self, properties: list[Any], markers: list[Any]) -> None:
        self._item.user_properties[self._properties :] = [
            it for it in properties if type(it) is tuple
        ]
        self._item.own_markers[self._markers :] = [it for it in markers if type(it) is pytest.Mark]

    def _write(self, captured: list[list[str]], log: str) -> None:
        for out, error in captured:
            print(out, end="", flush=True)
            print(error, end="", file=sys.stderr, flush=True)
        if self._log:
            self._log.reset()
            self._log.stream.write(log)


def _portable(values: list[Any]) -> list[Any]:
    if Boundary.around is None:
        return values
    return [tuple(map(Portable, it)) if type(it) is tuple else Portable(it) for it in values]


def _text(output: str | bytes) -> str:
    return output if isinstance(output, str) else output.decode(errors="replace")
