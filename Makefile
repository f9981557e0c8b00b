PYTHON ?= python3
BIN := .venv/bin
# Tests start hundreds of processes, and each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE
TEMPORAL := .tools/temporal/bin/temporal
export PATH := $(CURDIR)/$(dir $(TEMPORAL)):$(PATH)

.PHONY: console console-test demo test faults postgres lint interop install-check newest-python tools

demo: .venv/ready
	$(BIN)/perdure demo

test: .venv/ready postgres
	$(BIN)/pytest -q -n 4

# The long runs: seeds of the simulation, then faults on real processes. As root, a disk fills too.
SEEDS ?= 10000
POSTGRES_SEEDS ?= 500
FAULTS ?= 104
faults: .venv/ready postgres
	$(BIN)/python -m tests.simulation --seeds $(SEEDS)
	$(BIN)/python -m tests.simulation --seeds $(POSTGRES_SEEDS) --database postgresql
	PERDURE_FAULTS=$(FAULTS) $(BIN)/pytest -q -s tests/faults/test_cluster.py
	PERDURE_KILL_ROUNDS=5 $(BIN)/pytest -q tests/faults/test_kill.py
	PERDURE_DEPLOY_RUNS=2000 $(BIN)/pytest -q tests/faults/test_deploys.py

# Tests start servers of their own from these packages, and are never skipped for want of them.
APT := $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get --quiet
postgres:
ifneq ($(words $(firstword $(wildcard /usr/lib/postgresql/*/bin/initdb)) $(wildcard /usr/sbin/pgbouncer)),2)
	$(APT) update
	$(APT) install --yes --no-install-recommends postgresql pgbouncer
endif

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the console into the package. Needs Node.js.
console: console/node_modules/.package-lock.json
	cd console && npm run --silent check && npm run --silent build

# Needs Chromium on PATH. All run on SQLite, and some on PostgreSQL too.
# For all on both: make console-test ON_POSTGRES=test_
ON_POSTGRES ?= test_overview_shows
console-test: .venv/ready console
	$(BIN)/pytest -q -n 2 -k 'not postgresql or $(ON_POSTGRES)' console/tests

console/node_modules/.package-lock.json: console/package-lock.json
	cd console && npm ci --ignore-scripts

# Temporal's own CLI and server as peers. Needs micromamba.
interop: .venv/ready $(TEMPORAL)
	$(BIN)/pytest -q interop

# The SDK depends on asyncio's and typing's details, so it is tested on the newest Python too.
NEWEST := .tools/python-3.14
newest-python: $(NEWEST)/ready
	$(NEWEST)/bin/pytest -q -n 3 -k 'not (postgres or served or typed)' tests/sdk/workflow tests/sdk/converter \
		tests/testing tests/sdk/client/test_calling.py tests/sdk/worker/test_stopping.py \
		tests/sdk/worker/test_routing.py tests/contrib/test_django.py

$(NEWEST)/ready: pyproject.toml constraints.txt
	micromamba create --quiet --yes --prefix $(CURDIR)/$(NEWEST) --channel conda-forge python=3.14 pip
	$(NEWEST)/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# What the checks above install for themselves, so that CI can fetch it early.
tools: $(NEWEST)/ready $(TEMPORAL) console postgres

# Installs the wheel, and the last commit by its git URL, as a user would.
install-check:
	PYTHON=$(PYTHON) .ci/install-check

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,dev-agents]'
	touch $@

$(TEMPORAL):
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/temporal --channel conda-forge temporalio-cli
