import pytest


@pytest.fixture(autouse=True)
def short_cross_check(monkeypatch):
    """The proofs here have a few runs each, and the usual sampling would take seconds."""
    monkeypatch.setattr("hocket._search.proof.proving._SAMPLED_RUNS", 20)
