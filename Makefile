PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench docs package

demo: $(VENV)/examples.installed
	$(BIN)/python examples/classify.py $(FILE)

test: $(VENV)/test.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/bench.installed
	for name in kendall weighted learning fourier crosses cross_features devices; do \
	  $(BIN)/python benchmarks/$$name.py || exit; \
	done

docs: $(VENV)/docs.installed
	$(BIN)/mkdocs build

# Runs the README's example from the wheel, with no extras, outside the checkout.
package: $(VENV)/docs.installed
	rm -rf dist
	$(BIN)/python -m build --outdir dist > /dev/null
	clean=$$(mktemp -d) && trap 'rm -rf "$$clean"' EXIT && \
	  $(PYTHON) -m venv "$$clean" && \
	  "$$clean/bin/python" -m pip install --quiet dist/*.whl && \
	  cp README.md "$$clean" && cd "$$clean" && bin/python -m doctest README.md

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
