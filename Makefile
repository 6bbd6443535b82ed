PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow verify faults wheel lint benchmark

demo: $(VENV)/installed
	$(BIN)/netcs demo --out netcs-demo --overwrite

test: $(VENV)/installed-test
	$(BIN)/pytest -n 2 --dist loadfile --unoptimised -m "not slow"

test-slow: $(VENV)/installed-test
	$(BIN)/pytest -n 2 -m slow tests

verify: $(VENV)/installed-test
	$(BIN)/python -m verification $(VERIFY)

faults: $(VENV)/installed-test
	$(BIN)/python -m verification.faults

wheel:
	PYTHON=$(PYTHON) bash .ci/wheel

lint: $(VENV)/installed-test $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

benchmark: $(VENV)/installed-test $(VENV)/installed-benchmark
	$(BIN)/python benchmarks/workflows.py
	$(BIN)/python benchmarks/archive.py
	$(BIN)/python benchmarks/pcmci.py
	$(if $(PY_DMAPS),$(BIN)/python benchmarks/dmaps.py $(PY_DMAPS))
	$(BIN)/python benchmarks/evaluate.py
	$(BIN)/python benchmarks/project.py
	$(BIN)/python benchmarks/adjust.py
	$(BIN)/python benchmarks/adjust_skill.py
	$(BIN)/python benchmarks/paper_network.py $(VENV)/tigramite.npz

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
