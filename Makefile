PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-long lint docs notebooks bench studies installs

demo: .venv/.base
	$(BIN)/bvmzoo demo

test: .venv/.test
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not long"

test-long: .venv/.test
	$(BIN)/pytest -q -n 2 --dist loadfile -m long

lint: .venv/.dev build/typed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.dev build/typed
	$(BIN)/mkdocs build --strict --quiet

# Runs every notebook. With SAVE=--save, it keeps the new outputs.
notebooks: .venv/.dev
	$(BIN)/python notebooks/run.py $(SAVE)

installs: .venv/.dev
	$(BIN)/python .ci/installs.py $(PYTHONS)

studies: .venv/.test
	$(BIN)/python benchmarks/intervals.py
	$(BIN)/python benchmarks/resampling.py
	$(BIN)/python benchmarks/any_model.py
	$(BIN)/python benchmarks/adaptation.py
	$(BIN)/python benchmarks/studies.py

bench: build/peers/.ready
	build/peers/bin/python benchmarks/ratios.py
	build/peers/bin/python benchmarks/features.py

# mypy and the API reference cannot follow the mapping of folders to packages, so they read a tree of links.
build/typed:
	mkdir -p $@/bvmzoo
	ln -s ../../../priors ../../../models ../../../experiments $@/bvmzoo/

# lifelines needs an older pandas, so the peers get an environment of their own.
build/peers/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv build/peers
	grep -v -E '^(pandas|python-dateutil)==' constraints.txt > build/peers/constraints.txt
	build/peers/bin/python -m pip install --quiet --constraint build/peers/constraints.txt --editable '.[peers]'
	touch $@

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 14) else "bvmzoo needs Python 3.14: run make PYTHON=python3.14")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@
