import sys

import pytest

from hocket_playground.loading import forget_programs


@pytest.fixture
def program_folder(tmp_path, monkeypatch):
    """To load programs in, as the playground's worker does."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    forget_programs()
