# Everything runs in .venv, which is made on first use. Only Python 3.11 or later is needed.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: run test test-oldest lint bench model reference clean

run: .venv/has-base  ## train the textbook network and score it
	$(BIN)/mnistnn train --hidden 200 --epochs 5
	$(BIN)/mnistnn evaluate weights.npz

test: .venv/has-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# The lowest version of each dependency that pyproject.toml allows, on the tests that need no other program.
test-oldest: .venv/has-oldest
	.venv/oldest/bin/pytest -n auto --maxprocesses 4 -m oldest

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/has-bench  ## rewrite the table in docs/benchmarks.md; ONLY="book dense" picks groups
	$(BIN)/python benchmarks/run.py $(ONLY)

model: .venv/has-base  ## rebuild the packaged handwriting model
	$(BIN)/mnistnn train --config handwriting -o mnistnn/handwriting/model.npz

reference: .venv/has-test  ## rewrite docs/commands.md from --help
	$(BIN)/python tests/reference.py

clean:
	rm -rf .venv build dist .mypy_cache .pytest_cache .ruff_cache .hypothesis

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-oldest: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv --clear .venv/oldest
	sed -n '/^dependencies/,/^]/s/^ *"\([^"]*\)>=\([^"]*\)".*/\1==\2/p' pyproject.toml > .venv/oldest/pins.txt
	.venv/oldest/bin/python -m pip install --quiet --no-compile --editable . -r .venv/oldest/pins.txt hypothesis pytest pytest-xdist
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
