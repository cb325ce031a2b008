PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

CPP_FILES = $(wildcard $(foreach kind,cc h,$1/*.$(kind) $1/*/*.$(kind)))
NATIVE := $(call CPP_FILES,jaxperm/_native)
BUILD ?= build

.PHONY: demo test quick lint tidy sanitize neon bench docs package

demo: $(VENV)/examples.installed
	$(BIN)/python examples/classify.py $(FILE)

test: $(VENV)/test.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(TESTS)

quick:
	$(MAKE) test TESTS='-m "not slow"'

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

# The rbo package asks for NumPy 1, but runs on NumPy 2.
bench: $(VENV)/bench.installed
	$(BIN)/python -m pip install --quiet --no-deps rbo
	for name in kendall weighted lists_and_tests learning fourier crosses \
	  cross_features devices sizes; do \
	  $(BIN)/python benchmarks/$$name.py || exit; \
	done

docs: $(VENV)/docs.installed
	$(BIN)/mkdocs build

package: $(VENV)/docs.installed
	rm -rf dist
	$(BIN)/python -m build --outdir dist > /dev/null
	PYTHON=$(PYTHON) tests/installs.sh dist/*.whl

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: pyproject.toml $(NATIVE) jaxperm/_native/CMakeLists.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
