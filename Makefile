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

RIVALS := $(CACHE)/rivals
# AutoGluon 1.6 needs Python 3.13 or older.
RIVAL_PYTHON ?= python3.13
PHOTOS_WORK ?= $(CACHE)/bench-photos
# $(call given,OPTION,PATH) is the option with its path, if there is one.
given = $(if $2,--$1 '$2')
GIVEN_CIFAR100 = $(if $(filter file,$(origin CIFAR100)),,$(CIFAR100))

.PHONY: quickstart test test-fast lint servers bench $(BENCHES) bench-photos bench-photos-setup check-gpu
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

# Takes hours, so `bench` leaves it out. A row whose data is not given is skipped. See OPTIONS=--help.
bench-photos: bench-photos-setup
	$(BIN)/python -m benchmarks.photos --work '$(PHOTOS_WORK)' --venvs '$(RIVALS)' \
		$(call given,grocery,$(GROCERY)) $(call given,flowers,$(FLOWERS)) $(call given,crc,$(CRC)) \
		$(call given,cifar100,$(GIVEN_CIFAR100)) $(call given,fashion,$(FASHION)) $(OPTIONS)

# Does all of that benchmark's downloads, once. Delete $(RIVALS)/weights to try missing weights again.
bench-photos-setup: .venv/installed-dev $(RIVALS)/autogluon/installed $(RIVALS)/fastai/installed $(RIVALS)/weights

$(RIVALS)/autogluon/installed: PACKAGES = autogluon.multimodal
$(RIVALS)/fastai/installed: PACKAGES = fastai timm
$(RIVALS)/%/installed:
	$(RIVAL_PYTHON) -m venv '$(@D)'
	'$(@D)/bin/pip' install --no-compile --no-cache-dir $(PACKAGES)
	touch '$@'

$(RIVALS)/weights: | .venv/installed-dev
	$(BIN)/python -m benchmarks.photos.weights
	mkdir -p '$(@D)' && touch '$@'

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
