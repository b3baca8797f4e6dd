# Every target sets up .venv first. PROFILE picks the parameters: make figures PROFILE=full
PYTHON ?= python3
PROFILE ?= quick
DEVICE ?= cuda
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
IS_NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
export OMP_NUM_THREADS ?= 1

.PHONY: figures headline notebooks arena lab check test bench gpu-check

figures: .venv/installed
	$(BIN)/powertrip reproduce --profile $(PROFILE)

headline: .venv/installed
	$(BIN)/powertrip reproduce --headline

notebooks: figures
	$(BIN)/powertrip reproduce --redraw --refresh
	$(BIN)/python -m powertrip_lib.paper.notebook_runner $(wildcard notebooks/[a-z]*.ipynb)

arena: .venv/installed
	$(BIN)/powertrip arena --out figures/arena/selection.csv
	$(BIN)/powertrip arena --out figures/arena/ablation.csv --policy frontier \
		$(foreach change,pressure=0 balance=false fill=true reweight=true,--policy frontier:$(change))
	$(BIN)/powertrip arena --out figures/arena/options.csv --tune-steps --policy frontier:fill=true,reweight=true \
		$(foreach seed,0 1 2 3,--seed $(seed))
	$(BIN)/powertrip arena --out figures/arena/tempo.csv --wide --policy tempo
	$(BIN)/powertrip arena --out figures/arena/references.csv --scenario digits_8s --scenario mild_skew \
		$(foreach entrant,tempo best_fixed fedbuff centralized:power=1,--policy $(entrant)) --seed 0 --seed 1 --seed 2

lab: .venv/installed
	$(BIN)/jupyter lab notebooks/explore.ipynb --ServerApp.root_dir="$(CURDIR)" --allow-root

check: TESTS = -m "not slow"
check test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(TESTS)

bench: .venv/installed
	$(INSTALL) --editable ".[bench,flower]"
	for benchmark in $(filter-out %/gpu_check.py,$(wildcard benchmarks/*.py)); do \
		$(BIN)/python $$benchmark || exit 1; \
	done

gpu-check: .venv/installed
	$(BIN)/python benchmarks/gpu_check.py --device $(DEVICE)

# A .venv that an older Python made is cleared, as venv would leave that Python in it.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) $(IS_NEW_ENOUGH) || \
		{ echo "PowerTrip needs Python 3.11 or later, which $(PYTHON) is not. Name one: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $$($(BIN)/python $(IS_NEW_ENOUGH) 2>/dev/null || echo --clear) .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable ".[dev,dask,flower,llm]"
	touch $@
