PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test lint

demo: $(VENV)/.installed
	$(BIN)/npusim attention --plot occupancy.png

test: lint
	$(BIN)/python -m pytest -n auto

# mypy and import-linter read an installed tree, where layouts/, kernels/ and viz/ lie inside the package.
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/python -m pip install --quiet --no-deps --target build/tree .
	cd build/tree && $(BIN)/python -m mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache npusim
	cd build/tree && $(BIN)/lint-imports --config ../../pyproject.toml --no-cache

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
