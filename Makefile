PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install

.PHONY: demo test test-generic lint benchmark

demo: $(VENV)/installed-test
	mkdir -p demo
	$(BIN)/widemargin train examples/data/penguins.csv --target species --tune -o demo/penguins.wm
	$(BIN)/widemargin report demo/penguins.wm examples/data/penguins.csv -o demo/penguins.html

test: $(VENV)/installed-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# The vector code differs with the processor. Between them, these tests run every `@vectorised` function.
test-generic: $(VENV)/installed-test
	NUMBA_CPU_NAME=generic $(BIN)/python -m pytest --quiet tests/kernels tests/linear_svm/test_l1.py \
		tests/gram/test_blocks.py tests/gram/test_integers.py tests/models/test_tiled_sums.py \
		$(patsubst %,tests/kernel_svm/test_%.py,formulations properties rounding)

lint: $(VENV)/installed-test $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make benchmark DATA=folder
benchmark: $(VENV)/installed-benchmark
	$(BIN)/python -m benchmarks --data $(DATA)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(INSTALL) --quiet --editable ".[$*]"
	touch $@
