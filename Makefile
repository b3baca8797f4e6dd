# Every target sets up .venv first. PROFILE picks the parameters: make figures PROFILE=full
PYTHON ?= python3
PROFILE ?= quick
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
export OMP_NUM_THREADS ?= 1

.PHONY: figures notebooks lab test bench

figures: .venv/installed
	$(BIN)/powertrip reproduce --profile $(PROFILE)

notebooks: .venv/installed
	$(BIN)/powertrip reproduce --refresh

lab: .venv/installed
	$(BIN)/jupyter lab notebooks

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2

bench: .venv-bench/installed
	.venv-bench/bin/python benchmarks/training.py
	.venv-bench/bin/python benchmarks/growth.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable ".[dev,dask]"
	touch $@

# pfl holds back packages that JupyterLab needs newer, so it gets an environment of its own.
.venv-bench/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --constraint constraints.txt --editable .
	.venv-bench/bin/python -m pip install --quiet pfl==0.6.0
	touch $@
