# Everything runs in .venv, which is made on first use. Only Python 3.11 or later is needed.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: run test lint bench model reference clean

run: .venv/has-base  ## train the textbook network and score it
	$(BIN)/mnistnn train --hidden 200 --epochs 5
	$(BIN)/mnistnn evaluate weights.npz

test: .venv/has-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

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

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
