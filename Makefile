PYTHON ?= python3
BIN := .venv/bin

# Packages are installed uncompiled, for a quick start, so let Python keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test soundness bench mutants

# The second command is meant to fail: it shows a flawed design being caught.
run: .venv/installed
	$(BIN)/hocket run --runs 50 --seconds 0.4
	$(BIN)/hocket run evict-pending-mail --flaw unpinned-eviction; test $$? -eq 1

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --dist worksteal -ra -m "not soundness"

# Longer seeded checks, of the verdicts above all.
soundness: .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -ra -m soundness

bench: .venv/installed-bench
	PYTHONPATH=tools $(BIN)/python -m benchmarks

mutants: .venv/installed-dev
	PYTHONPATH=tools $(BIN)/python -m benchmarks.mutants $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -e '.[$*]'
	touch $@
