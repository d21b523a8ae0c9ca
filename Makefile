PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test test-oldest lint bench

demo: $(VENV)/.installed
	$(BIN)/npusim attention --plot occupancy.png

test: lint .venv-pyasc/.installed
	$(BIN)/python -m pytest -n auto

# Every dependency at the oldest release that pyproject.toml allows. The linters need newer ones.
test-oldest: .venv-pyasc/.installed
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python .ci/floors.py > .venv-oldest/floors.txt
	.venv-oldest/bin/python -m pip install --quiet --constraint .venv-oldest/floors.txt --editable '.[test-oldest]'
	.venv-oldest/bin/python -m pytest -n auto

# mypy and import-linter read an installed tree, where layouts/, kernels/ and viz/ lie inside the package.
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python .ci/lint_cpp.py
	rm -rf build
	$(BIN)/python -m pip install --quiet --no-deps --target build/tree .
	cd build/tree && $(BIN)/python -m mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache npusim
	cd build/tree && $(BIN)/lint-imports --no-cache ../../pyproject.toml

bench: $(VENV)/.bench .venv-pyasc/.installed
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/footprint.py
	$(BIN)/python benchmarks/cpp_speed.py

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[cpp]'
	touch $@

$(VENV)/.dev $(VENV)/.bench: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[$(subst .,,$(@F))]'
	touch $@

# The real pyasc needs NumPy 1, and both packages answer to `import asc`.
.venv-pyasc/.installed:
	$(PYTHON) -m venv .venv-pyasc
	.venv-pyasc/bin/python -m pip install --quiet pyasc==1.1.1
	touch $@
