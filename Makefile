# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
PARALLEL := $(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder
# The tests start hundreds of processes, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lowest-test deploy-test lint format bench scorecard soak screenshots

demo: .venv/.installed
	@$(BIN)/sysevent-monitor demo

quick: lint
	$(PARALLEL) -m "not slow"

test: lint
	$(PARALLEL)

lowest-test: .venv/.installed-dev
	$(BIN)/pytest -q --timeout=1800 tests/deploy/lowest_versions.py

deploy-test: .venv/.installed-dev
	$(BIN)/pytest -q --timeout=1800 tests/deploy/booted.py

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks

scorecard: .venv/.installed-dev
	$(BIN)/python -m tests.scorecard

soak: .venv/.installed-dev
	$(BIN)/python -m tests.soak

screenshots: .venv/.installed-dev
	$(BIN)/python -m scripts.screenshots

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.installed
