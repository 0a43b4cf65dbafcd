# Every target sets up what it needs, from Python 3.11 or newer alone.

PYTHON ?= python3
VENV ?= .venv
# Passed on to the command that a target runs: make run ARGS="--port 4000"
ARGS ?=

# One more than the cores, as many tests wait for a process.
TEST_WORKERS ?= $(shell $(PYTHON) -c 'import os; print(os.cpu_count() + 1)')

BIN := $(VENV)/bin
# What installs into $(VENV). CI names "uv pip", which is quicker.
INSTALLER := $(BIN)/pip
UV := .tools/venvs/uv
UV_VERSION := 0.13.15
PEERS := .tools/venvs/fastmcp .tools/venvs/mcp-proxy

# A lock is complete, so there is nothing for pip to resolve.
INSTALL_LOCK := install --quiet --disable-pip-version-check --require-hashes --no-deps --requirement
COMPILE := $(UV)/bin/uv pip compile --quiet --universal --generate-hashes --python-version 3.11 \
	--custom-compile-command "make lock" $(ARGS)

ifneq ($(wildcard ../shared/data),)
export REGLETA_TEST_DATA ?= $(abspath ../shared/data)
endif

.PHONY: help run setup test lint image bench soak lock
.PRECIOUS: %/bin/pip

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]/ && NF == 2 { printf "make %-6s %s\n", $$1, $$2 }' Makefile

run: $(VENV)/.runtime-installed ## Serve at http://127.0.0.1:3001/mcp
	$(BIN)/regleta serve $(ARGS)

setup: $(VENV)/.dev-installed ## Install Regleta and the development tools

# A file's tests stay in one worker, so that a costly fixture is built once. The tests start hundreds of
# gateways, each of which would compile the source again where Python is told to write no bytecode.
# Schemathesis is used as a command, and its plugin would add seconds to each start of pytest, nested ones too.
test: export PYTEST_ADDOPTS += -p no:schemathesis
test: setup ## Run the tests
	@$(BIN)/python -m compileall -q gateway plugins
	PATH="$(abspath $(BIN)):$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest -n $(TEST_WORKERS) \
		--dist loadfile --no-loadscope-reorder $(ARGS)

lint: setup ## Check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The file's name keeps it out of `make test`.
image: setup ## Build the image and test it (needs buildah); BASE=NAME replaces its base image
	REGLETA_TEST_BASE=$(BASE) $(BIN)/pytest tests/delivery/image.py $(ARGS)

bench: setup $(PEERS:=/.installed) ## Measure beside the SDK, FastMCP and mcp-proxy (needs wrk and chromium)
	$(BIN)/python -m benchmarks $(ARGS)

soak: setup ## Strain a gateway, then disrupt two replicas under load: 13 minutes (needs PostgreSQL and Redis)
	$(BIN)/python -m benchmarks.soak $(ARGS)

lock: $(UV)/.installed-$(UV_VERSION) ## Rewrite the locks; ARGS=--upgrade takes newer releases
	$(COMPILE) pyproject.toml --all-extras --output-file requirements.lock
	$(COMPILE) --group dev --constraints requirements.lock --output-file requirements-dev.lock
	$(COMPILE) benchmarks/fastmcp.in --constraints requirements.lock --output-file benchmarks/fastmcp.lock
	grep -E '^(uvicorn|uvloop|httptools)==' requirements.lock | cut -d ' ' -f 1 | \
		$(COMPILE) benchmarks/mcp-proxy.in --constraints - --output-file benchmarks/mcp-proxy.lock

%/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Regleta needs Python 3.11 or newer. Name one, as in: make run PYTHON=python3.13" >&2; exit 1; }
	$(PYTHON) -m venv $*

$(VENV)/.runtime-installed: requirements.lock pyproject.toml | $(BIN)/pip
	$(INSTALLER) $(INSTALL_LOCK) $<
	$(INSTALLER) install --quiet --disable-pip-version-check --no-deps --editable .
	@touch $@

$(VENV)/.dev-installed: requirements-dev.lock plugins/openapi/pyproject.toml | $(VENV)/.runtime-installed
	$(INSTALLER) $(INSTALL_LOCK) $<
	$(INSTALLER) install --quiet --disable-pip-version-check --no-deps --editable plugins/openapi
	@touch $@

$(PEERS:=/.installed): .tools/venvs/%/.installed: benchmarks/%.lock | .tools/venvs/%/bin/pip
	$(@D)/bin/pip $(INSTALL_LOCK) $<
	@touch $@

$(UV)/.installed-$(UV_VERSION): | $(UV)/bin/pip
	$(UV)/bin/pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)
	@touch $@
