# Everything runs in .venv, which is made on first use. Only Python 3.11 or later is needed.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: run test test-oldest lint bench model model-reader model-others reference clean

run: .venv/has-base  ## train the textbook network and score it
	$(BIN)/mnistnn train --hidden 200 --epochs 5
	$(BIN)/mnistnn evaluate weights.npz

test: .venv/has-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# The lowest version of each dependency that pyproject.toml allows, on the tests that need no other program.
OLDEST_TESTS = cli data download engine handwriting_numbers intake marking recipes tables weights
test-oldest: .venv/has-oldest
	.venv/oldest/bin/pytest -n auto --maxprocesses 4 --dist loadfile $(OLDEST_TESTS:%=tests/test_%.py)

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/has-bench  ## rewrite the tables in docs/benchmarks.md; ONLY="cores" picks some; PICTURES=FOLDER adds RapidOCR
	$(BIN)/python benchmarks/run.py $(ONLY)
	$(if $(PICTURES),$(BIN)/python benchmarks/handwriting.py $(PICTURES))

# The reader takes longest, so it has one core to itself, and the other two networks share the second.
TRAIN_PAGES = $(BIN)/python -m mnistnn.reader_training --fonts build/fonts --pendigits "$(PENDIGITS)"
model: .venv/has-model  ## rebuild the packaged networks; needs npm, and PENDIGITS=FOLDER (see docs/handwriting.md)
	mkdir -p build/fonts
	npm pack --silent --pack-destination build/fonts $$(cat mnistnn/reader_training/fonts.txt)
	$(MAKE) --jobs 2 model-reader model-others

model-reader:
	$(TRAIN_PAGES) reader

model-others:
	$(TRAIN_PAGES) finder
	$(BIN)/mnistnn train --config handwriting --threads 1 -o mnistnn/handwriting/model.npz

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
	.venv/oldest/bin/python -m pip install --quiet --no-compile --editable . -r .venv/oldest/pins.txt hypothesis openpyxl pytest pytest-xdist
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
