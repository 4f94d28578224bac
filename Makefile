# Every target sets up what it needs first. docs/development.md describes them.

PYTHON ?= python3
PORT ?= 3000
JOBS ?= 3

BIN := .venv/bin
DEPENDENCIES := .venv/dependencies.installed
PROJECT := .venv/project.installed
CLUSTER := .venv/cluster
DBT := .venv/dbt
KERNEL_SOURCES := $(shell find sync_project -name '*.pyx' -o -name '*.pxi' -o -name '*.pxd' -o -name '*.h')

.PHONY: test test-long test-matrix test-cluster test-dbt bench demo up lint format lock setup
.NOTPARALLEL:

test: setup
	$(BIN)/python -m harness.servers
	$(BIN)/python -m pytest --numprocesses $(JOBS) --dist loadfile $(ARGS)

test-long: export SYNC_TEST_SEEDS ?= 20
test-long: override ARGS += -m '' --timeout 1800
test-long: test

test-matrix: export SYNC_TEST_MYSQL = mariadb,5.7,8.0,8.4,9
test-matrix: test

test-cluster: setup $(CLUSTER)/dependencies.installed
	$(CLUSTER)/bin/python -m sync_project_tests.support.redis_server
	$(CLUSTER)/bin/python -m pytest sync_project_tests/orchestration/test_cluster.py $(ARGS)

test-dbt: $(DBT)/project.installed
	$(DBT)/bin/python -m pytest sync_project_tests/orchestration/test_dg_and_dbt.py $(ARGS)

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

demo: setup
	$(BIN)/python -m examples.demo

up: setup
	$(BIN)/python -m examples.demo --live --port $(PORT)

lint: $(DEPENDENCIES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict sync_project
	$(BIN)/lint-imports

format: $(DEPENDENCIES)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

lock: COMPILE = $(BIN)/uv pip compile pyproject.toml --universal --python-version 3.11 --quiet \
	--no-annotate --custom-compile-command 'make lock' $(ARGS)
lock: $(DEPENDENCIES)
	$(COMPILE) --extra dev --output-file requirements.lock
	printf 'pytest\npytest-timeout\n' | $(COMPILE) --extra cluster --output-file requirements-cluster.lock -
	printf '%s\n' pytest pytest-timeout create-dagster dagster-dg-cli dagster-dbt 'dbt-core<1.12' dbt-postgres setuptools cython \
		| $(COMPILE) --output-file requirements-dbt.lock -

setup: $(PROJECT)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo 'Python 3.11 or newer is needed. Name one like this: make PYTHON=python3.12' >&2; exit 1; }
	$(PYTHON) -m venv .venv

$(DEPENDENCIES): requirements.lock | $(BIN)/pip
	@echo 'Installing the locked Python packages into .venv.'
	$(BIN)/pip install --quiet --no-deps --requirement requirements.lock
	@touch $@

$(PROJECT): $(DEPENDENCIES) pyproject.toml setup.py $(KERNEL_SOURCES)
	@echo 'Compiling the kernel. This takes a C compiler and the Python headers (gcc, python3-dev).'
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

# An environment of its own, because dagster-celery and dagster-postgres each pin one release of Dagster.
$(CLUSTER)/dependencies.installed: requirements-cluster.lock | $(BIN)/pip
	@echo 'Installing the locked Python packages of a cluster into $(CLUSTER).'
	$(BIN)/python -m venv $(CLUSTER)
	$(CLUSTER)/bin/pip install --quiet --no-deps --requirement requirements-cluster.lock
	@touch $@

# dg and dagster-dbt pin a release of Dagster too. dbt-core 1.12 would download a parser from GitHub as it installs.
$(DBT)/project.installed: requirements-dbt.lock pyproject.toml setup.py $(KERNEL_SOURCES) | $(BIN)/pip
	@echo 'Installing the locked Python packages of dg and dbt into $(DBT).'
	$(BIN)/python -m venv $(DBT)
	$(DBT)/bin/pip install --quiet --no-deps --requirement requirements-dbt.lock
	$(DBT)/bin/pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

# The compiled kernel lies outside .venv, so it can go missing on its own.
ifeq ($(shell find sync_project -name '*.so'),)
.PHONY: $(PROJECT)
endif
