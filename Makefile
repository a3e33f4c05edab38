PYTHON ?= python3
BIN := .venv/bin

# Packages are installed uncompiled, for a quick start, so let Python keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test soundness threads conformance bench mutants examples pictures site serve lowest newest-trio installs

# Each of the two central races is found in a flawed design, and the repaired design is proved.
run: show-concurrent-resume show-evict-pending-mail
	@echo 'For the whole story of a failure, run its Replay command from $(BIN). See docs/getting-started.md.'

FLAW_concurrent-resume := double-load
FLAW_evict-pending-mail := unpinned-eviction

show-%: .venv/installed
	@echo '$$ hocket run $* --flaw $(FLAW_$*)'
	@report=$$($(BIN)/hocket run $* --flaw $(FLAW_$*) --seed 3); test $$? -eq 1 && \
	echo "$$report" | sed -n '1p; 4p; /^> The race/,/^[^ ]/{/^[> ]/p}; /^Replay/p'
	@echo; echo '$$ hocket prove $*'
	@report=$$($(BIN)/hocket prove $* --seed 1) && \
	echo "$$report" | sed -n '1p; 2s/, assuming.*/./p' && echo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --dist worksteal -ra -m "not soundness"

# Longer seeded checks, of the verdicts above all.
soundness: .venv/installed-dev playground/node_modules/installed
	$(BIN)/pytest -n auto --dist worksteal -ra -m soundness

# Those that matter most on a free-threaded build, for which some other tests lack wheels.
threads: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check anyio hypothesis pytest pytest-timeout pytest-trio
	$(BIN)/pytest -ra tests/hocket/threads tests/hocket/world/test_plain_code.py tests/hocket/world/test_threads.py

# Installs Codex, and holds our designs of it to the real thing. See docs/codex.md.
conformance: .venv/installed-dev
	$(BIN)/python -m conformance $(ARGS)

# The tests again, each in an environment of its own. pip cannot pick lowest versions, and uv can.
lowest newest-trio: .venv/installed-uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/$@
	$(BIN)/uv pip install --quiet --python .venv/$@ $(RESOLVE_$@) -e '.[dev]'
	$(AFTER_$@)
	.venv/$@/bin/pytest -n auto --dist worksteal -ra -m "not soundness"

RESOLVE_lowest := --resolution lowest-direct
AFTER_newest-trio := $(BIN)/uv pip install --python .venv/newest-trio --upgrade-package trio trio

installs:
	PYTHON=$(PYTHON) .ci/installs

bench: .venv/installed-bench
	PYTHONPATH=tools $(BIN)/python -m benchmarks

mutants: .venv/installed-dev
	PYTHONPATH=tools $(BIN)/python -m benchmarks.mutants $(ARGS)

# Writes what the examples print into their pages: all of them, or those in PAGES.
examples: .venv/installed-dev
	$(BIN)/python -m manual.examples $(PAGES)

pictures: .venv/installed-dev
	$(BIN)/python -m manual.diagram
	PYTHONPATH=playground $(BIN)/python -m manual.pictures

LESSONS ?= docs/lessons
PORT ?= 8000

site: .venv/installed-site playground/node_modules/installed
	PYTHONPATH=playground $(BIN)/python -m hocket_playground.building --lessons "$(LESSONS)"
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env -d .venv/doctrees -c docs . site

serve: site
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory site $(PORT)

playground/node_modules/installed: playground/package.json
	cd playground && npm install --no-audit --no-fund --loglevel error
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -e .
	touch $@

.venv/installed-uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -e '.[$*]'
	touch $@
