PYTHON ?= python3
BIN := .venv/bin
TEMPORAL := .tools/temporal/bin/temporal
export PATH := $(CURDIR)/$(dir $(TEMPORAL)):$(PATH)

.PHONY: console console-test demo test lint interop install-check

demo: .venv/ready
	$(BIN)/perdure demo

test: .venv/ready
	$(BIN)/pytest -q -n 3

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the console into the package. Needs Node.js.
console: console/node_modules/.package-lock.json
	cd console && npm run --silent check && npm run --silent build

# Needs Chromium on PATH.
console-test: .venv/ready console
	$(BIN)/pytest -q console/tests

console/node_modules/.package-lock.json: console/package-lock.json
	cd console && npm ci --ignore-scripts

# Temporal's own CLI and server as peers. Needs micromamba.
interop: .venv/ready $(TEMPORAL)
	$(BIN)/pytest -q interop

# Installs the wheel, and the last commit by its git URL, as a user would.
install-check:
	PYTHON=$(PYTHON) .ci/install-check

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(TEMPORAL):
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/temporal --channel conda-forge temporalio-cli
