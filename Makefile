PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

CPP_FILES = $(wildcard $(foreach kind,cc h,$1/*.$(kind) $1/*/*.$(kind)))
NATIVE := $(call CPP_FILES,jaxperm/_native)
BUILD ?= build
# What each environment installs. With a wheel here, none builds the library again.
SOURCE ?= --editable .
PIP = $(BIN)/python -m pip install --quiet --no-compile

.PHONY: demo install test quick sweep prerelease lint tidy sanitize neon h100 gpu bench docs \
  wheel package microarrays eurobarometer cifar optimization

demo: $(VENV)/examples.installed
	MPLBACKEND=agg $(BIN)/python -W ignore:FigureCanvasAgg examples/classify.py $(FILE)

# Each target installs what it needs, and builds the library again. This builds it once.
install: | $(BIN)/python
	$(PIP) $(SOURCE)"[docs,lint,test]"
	touch $(patsubst %,$(VENV)/%.installed,docs examples lint test)

TESTS ?= -m "not sweep"

test: $(VENV)/test.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(TESTS)

quick:
	$(MAKE) test TESTS='-m "not slow and not sweep"'

sweep:
	$(MAKE) test TESTS='-m sweep'

# The quick tests on JAX's newest pre-release, in an environment of their own. Nightly
# builds need JAX's own index, as PIP_EXTRA_INDEX_URL.
prerelease:
	$(MAKE) $(VENV)-pre/test.installed VENV=$(VENV)-pre
	$(VENV)-pre/bin/python -m pip install --quiet --upgrade --pre jax jaxlib
	$(MAKE) quick VENV=$(VENV)-pre

lint: $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run --Werror $(NATIVE) $(call CPP_FILES,tests/native)

tidy: $(VENV)/lint.installed
	cmake -S jaxperm/_native -B $(BUILD)/tidy --log-level=WARNING \
	  -DPython_EXECUTABLE=$(abspath $(BIN))/python -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
	sed -n 's/.*"file": "\([^"]*\)".*/\1/p' $(BUILD)/tidy/compile_commands.json | \
	  xargs -n 1 -P 2 $(BIN)/clang-tidy --quiet -p $(BUILD)/tidy

# Builds and runs the C++ tests: a name, options for CMake, and what to run them with.
define test_core
	cmake -S tests/native -B $(BUILD)/$1 --log-level=WARNING $2
	cmake --build $(BUILD)/$1 --parallel 2
	$3 $(BUILD)/$1/core_test
endef

sanitize:
	$(call test_core,address,-DSANITIZE='address;undefined')
	$(call test_core,thread,-DSANITIZE=thread)

neon:
	$(call test_core,neon,-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
	  -DCMAKE_BUILD_TYPE=Release,qemu-aarch64 -L /usr/aarch64-linux-gnu)

# In an environment of its own, since it pins JAX.
h100:
	$(MAKE) $(VENV)-h100/h100.installed VENV=$(VENV)-h100
	$(VENV)-h100/bin/python -m tests.devices.h100 '$(CASES)'

# For a machine with a GPU. It installs nothing: $(PYTHON) runs the source tree, and needs
# JAX, Optax, pytest with xdist, Hypothesis, SciPy, pandas, Arrow, Narwhals, scikit-learn,
# Equinox, tqdm and Matplotlib. A step that runs out of its share of eight minutes is
# stopped, and the other still runs.
DEVICE ?= gpu

gpu: export XLA_PYTHON_CLIENT_PREALLOCATE = false
gpu: export PYTHONPATH := $(CURDIR):$(PYTHONPATH)
gpu:
	$(PYTHON) -c 'import jax; print(jax.devices("$(DEVICE)"))'
	PROFILE=$(BUILD)/profile timeout 150 $(PYTHON) benchmarks/devices.py; \
	  timed=$$?; \
	  timeout -s INT -k 10 310 $(PYTHON) -m pytest -n auto --maxprocesses 16 --skip-absent-extras $(TESTS) && \
	  exit $$timed

# The experiments and the benchmarks download their data into this folder.
DATA ?= $(BUILD)/data
export DATA
FETCH = JAXPERM_DATA=$(DATA) $(BIN)/python -m jaxperm.datasets
# Runs a script of examples/, with these options, on these data sets.
define experiment
	$(FETCH) $3 > /dev/null
	MPLBACKEND=agg $(BIN)/python examples/$1.py $(addprefix $(DATA)/,$3) $2 --figure $@.png
endef

microarrays: $(VENV)/examples.installed
	$(call experiment,$@,,colon_alon.npz prostate_singh.npz prostate_outcome_singh.npz \
	  medulloblastoma_pomeroy.npz lung_beer.npz lung_gordon.npz)

eurobarometer: $(VENV)/examples.installed
	$(FETCH) eurobarometer55_2.csv.gz > /dev/null
	JAXPERM_DATA=$(DATA) $(BIN)/python examples/$@.py --figure $@.png

# All 45 pairs of classes. CIFAR=cifar10_airplane_horse.npz runs one, and draws its targets.
CIFAR ?= cifar10.npz

cifar: $(VENV)/examples.installed
	$(call experiment,$@,,$(CIFAR))

optimization: $(VENV)/examples.installed
	$(call experiment,bayesian_$@,--evaluations 200 --seeds 10,qap_chr15a.npz burma14.tsp)

# These two peers ask for an older NumPy or JAX, but run on the newest.
bench: $(VENV)/bench.installed
	$(BIN)/python -m pip install --quiet --no-deps rbo arena-rank
	$(FETCH) > /dev/null
	for name in kendall weighted smoothing lists_and_tests screens rankings leaderboards \
	  features learning fourier crosses cross_features instruction_sets devices sizes; do \
	  $(BIN)/python benchmarks/$$name.py || exit; \
	done

# With GALLERY=0 the examples are shown but not run, since the tests run each one.
GALLERY ?= 1

docs: $(VENV)/docs.installed
	$(BIN)/sphinx-build --quiet --fail-on-warning -D plot_gallery=$(GALLERY) \
	  --doctree-dir $(BUILD)/doctrees docs site

wheel: | $(BIN)/python
	rm -rf dist
	$(PIP) build
	$(BIN)/python -m build --outdir dist > /dev/null

WHEEL ?= wheel

package: $(WHEEL)
	PYTHON=$(PYTHON) tests/installs.sh dist/*.whl

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: pyproject.toml $(NATIVE) jaxperm/_native/CMakeLists.txt | $(BIN)/python
	$(PIP) $(SOURCE)"[$*]"
	touch $@
