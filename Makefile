# Every target sets up .venv first. PROFILE picks the parameters: make figures PROFILE=full
PYTHON ?= python3
PROFILE ?= quick
DEVICE ?= cuda
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
IS_NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
export OMP_NUM_THREADS ?= 1

.PHONY: figures headline notebooks arena selection lab check test bench gpu-check

figures: .venv/installed
	$(BIN)/powertrip reproduce --profile $(PROFILE)

headline: .venv/installed
	$(BIN)/powertrip reproduce --headline

notebooks: figures
	$(BIN)/powertrip reproduce --redraw --refresh
	$(BIN)/python -m powertrip_lib.paper.notebook_runner $(wildcard notebooks/[a-z]*.ipynb)

arena: .venv/installed
	$(BIN)/powertrip arena --out figures/arena/language.csv --language --against best_steps \
		$(foreach entrant,tempo all async_diloco best_fixed,--policy $(entrant))
	$(BIN)/powertrip arena --out figures/arena/tempo.csv --wide --policy tempo --policy fedbuff
	$(BIN)/powertrip arena --out figures/arena/floor.csv --against tempo --policy centralized:power=1 \
		$(foreach name,digits_2s digits_8s femnist_2s femnist_8s mild_skew shifting_power iid text google calibrated \
		gpt_steady_small gpt_shifting_small gpt_shifting_large,--scenario $(name)) --seed 0 --seed 1 --seed 2
	$(BIN)/powertrip arena --out figures/arena/ablation.csv --against tempo \
		$(foreach part,window waves drift reweight,--policy tempo:$(part)=0) \
		$(foreach name,digits_8s femnist_8s mild_skew iid calibrated gpt_steady_small gpt_shifting_large,--scenario $(name)) \
		$(foreach seed,106 107 108 109 110 111,--seed $(seed))
	$(BIN)/powertrip arena --out figures/arena/aims.csv --against tempo --scenario gpt_table_large \
		$(foreach aim,energy money carbon,--policy tempo:minimise=$(aim),within=0.25)

selection: .venv/installed
	$(BIN)/powertrip arena --out figures/arena/selection.csv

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
