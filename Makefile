PYTHON ?= python3
BIN := .venv/bin
CLIENTS := .clients
# One worker more than there are cores, since many tests wait for a process. A file's tests share its fixtures.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(min(os.cpu_count() + 1, 8))')
PYTEST = tests/offline.sh $(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder

.PHONY: watch demo quick test test-newest lint clients check-install

watch: .venv/.run
	@$(BIN)/compact watch $(ARGS)

demo: .venv/.run
	@$(BIN)/compact demo

quick: .venv/.dev
	$(PYTEST) --quick $(ARGS)

test: .venv/.dev clients
	$(PYTEST) $(ARGS)

# Whether the assistants' formats still are what we take them for. PINS is a sed script that edits their versions.
test-newest: .venv/.dev
	rm -rf .clients-newest
	$(MAKE) clients CLIENTS=.clients-newest PINS='s/": "[0-9][^"]*"/": "latest"/; s/==.*//'
	CI=true COMPACT_TEST_CLIENTS=.clients-newest $(PYTEST) tests/assistants/test_contract.py tests/selftest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	$(BIN)/mypy --platform darwin
	$(BIN)/lint-imports

check-install: .venv/.dev
	tests/check-install.sh $(BIN)

# Tests that need a missing assistant skip and say so. In CI they fail.
ifeq ($(shell command -v npm),)
clients:
	@echo "npm was not found, so the tests with real assistants will be skipped."
else
clients: $(CLIENTS)/.npm $(CLIENTS)/opencode2/.npm $(CLIENTS)/pi/.npm $(CLIENTS)/node/bin/node $(CLIENTS)/.hermes
endif

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "compact needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.run

define install_clients
	mkdir -p $(@D)
	sed '$(PINS)' $< > $(@D)/package.json
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel error
	@touch $@
endef

$(CLIENTS)/.npm: tests/clients/package.json
	$(install_clients)

$(CLIENTS)/%/.npm: tests/clients/%/package.json
	$(install_clients)

# pi needs Node 22.19. If yours is older, it comes from conda-forge; without micromamba the tests of pi skip.
$(CLIENTS)/node/bin/node:
	@if node -e 'const [a, b] = process.versions.node.split("."); process.exit(+(a * 1000 + +b < 22019))'; then \
		mkdir -p $(@D) && ln -sf "$$(node -p process.execPath)" $@; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/$(CLIENTS)/node" --channel conda-forge 'nodejs>=22.19,<23'; \
	else echo "pi needs Node 22.19 or later, so its tests will be skipped."; fi

# Hermes does not support every Python that compact does, so its failure to install only skips its tests.
$(CLIENTS)/.hermes: tests/clients/hermes.txt
	$(PYTHON) -m venv $(CLIENTS)/hermes
	-$(CLIENTS)/hermes/bin/pip install --quiet $$(sed '$(PINS)' $<) && touch $@
