PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/hdcnn-sweeps
SERVERS := $(CACHE)/servers
SUDO = $(if $(filter 0,$(shell id -u)),,sudo)

# $(call absent,PROGRAM,PACKAGE) is the package, if the program is nowhere that tests/servers.py looks.
absent = $(if $(shell command -v $1)$(wildcard $(SERVERS)/bin/$1 /usr/lib/postgresql/*/bin/$1),,$2)
FROM_DEBIAN = $(strip $(call absent,initdb,postgresql) $(call absent,chromium,chromium))
FROM_CONDA = $(strip $(call absent,weed,seaweedfs) $(foreach p,docker-compose shellcheck,$(call absent,$p,$p)))

TEST_WORKERS ?= 2
PYTEST = $(BIN)/pytest -n $(TEST_WORKERS) --dist loadgroup --no-loadscope-reorder

CIFAR100 ?= cifar100
BENCH_HOME ?= $(CACHE)/bench
BENCHES := bench-grid bench-training_loop bench-trials bench-commands bench-model

.PHONY: quickstart test test-fast lint servers bench $(BENCHES) check-gpu
.NOTPARALLEL:

quickstart: .venv/installed
	$(BIN)/hdsweep run quickstart

test: .venv/installed-dev
	$(PYTEST)

test-fast: .venv/installed-dev
	$(PYTEST) -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs a GPU. WEIGHTS is a .safetensors file of timm/resnet18.a1_in1k, for a machine that cannot fetch it.
check-gpu: .venv/installed-dev
	$(BIN)/python benchmarks/gpu_sweeps.py $(if $(WEIGHTS),--weights '$(WEIGHTS)')
	$(BIN)/pytest tests/sweeps/stages/test_cuda.py

bench: $(BENCHES)

bench-grid: .venv/installed-dev
	$(BIN)/python benchmarks/grid.py 'data.source=$(CIFAR100)'

bench-training_loop bench-trials bench-commands: bench-%: .venv/installed-dev
	$(BIN)/python benchmarks/$*.py

# The model is trained once, and stays in its home.
bench-model: .venv/installed-dev
	$(BIN)/hdsweep run cifar100-nin controls=null 'data.source=$(CIFAR100)' --home '$(BENCH_HOME)'
	$(BIN)/hdsweep export cifar100-nin --out '$(BENCH_HOME)/model' --home '$(BENCH_HOME)'
	$(BIN)/python benchmarks/stages.py '$(BENCH_HOME)/model'
	$(BIN)/python benchmarks/predict.py '$(BENCH_HOME)/model' --home '$(BENCH_HOME)'

# Installs what is missing of the programs without which some tests are skipped. Needs apt and micromamba.
servers:
	$(if $(FROM_DEBIAN),$(SUDO) apt-get update -qq)
	$(if $(FROM_DEBIAN),$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-upgrade $(FROM_DEBIAN))
	$(if $(FROM_CONDA),micromamba $(if $(wildcard $(SERVERS)/conda-meta),install,create) -q -y \
		-p '$(SERVERS)' --override-channels -c conda-forge $(FROM_CONDA))

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@ .venv/installed
