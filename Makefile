# Everything runs in .venv, which is made on first use. Only Python 3.15 or later is needed.
PYTHON ?= python3
BIN = .venv/bin
# ONNX Runtime has no build for Python 3.15 yet. It is only a cross-check and a peer, with an environment of its own.
PEER_PYTHON ?= python3.14

.PHONY: run test test-all lint bench model reference clean

run: .venv/has-base  ## train the textbook network and score it
	$(BIN)/mnistnn train --hidden 200 --epochs 5 --min-score 0.97
	$(BIN)/mnistnn evaluate weights.npz

# Under PYTHONDONTWRITEBYTECODE, every command that the tests run would compile the package again.
test: CHOSEN = -m "not slow"
test test-all: .venv/has-test
	$(BIN)/python -m compileall -q mnistnn
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(CHOSEN)

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/has-bench .venv/peers/has-onnxruntime $(if $(PICTURES),.venv/peers/has-rapidocr)  ## rewrite the tables in docs/benchmarks.md; ONLY="cores" picks some; PICTURES=FOLDER adds RapidOCR
	$(BIN)/python benchmarks/run.py $(ONLY)
	$(if $(PICTURES),$(BIN)/python benchmarks/handwriting.py $(PICTURES))

# The networks are made in BUILD, so a run that was stopped goes on from there. The other settings allow a short trial.
BUILD ?= build/model
INTO ?= mnistnn/handwriting
SHARE ?= 1
DIGITS ?= --min-score 0.99
NETWORKS = $(BUILD)/recogniser.npz $(BUILD)/detector.npz $(BUILD)/model.npz
model: .venv/has-model  ## rebuild the packaged networks; needs Node.js 26, and DATA=FOLDER (see docs/reader-training.md)
	$(MAKE) --jobs 2 $(NETWORKS)
	cp $(NETWORKS) $(INTO)

$(BUILD)/fonts:
	mkdir -p $@.partial
	npm pack --silent --pack-destination $@.partial $$(cat mnistnn/reader_training/fonts.txt)
	mv $@.partial $@

$(BUILD)/recogniser.npz $(BUILD)/detector.npz: | $(BUILD)/fonts
	$(BIN)/python -m mnistnn.reader_training $(basename $(@F)) --fonts $(BUILD)/fonts --data "$(DATA)" --share $(SHARE) -o $(@D)

RESUME = $(addprefix --resume ,$(wildcard $(BUILD)/model.partial.npz))
$(BUILD)/model.npz: | $(BUILD)/fonts
	$(BIN)/mnistnn train $(or $(RESUME),--config handwriting) $(DIGITS) -o $@

reference: .venv/has-test  ## rewrite docs/commands.md from --help
	$(BIN)/python tests/reference.py

clean:
	rm -rf .venv build dist .mypy_cache .pytest_cache .ruff_cache .hypothesis

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/peers/bin/python:
	$(PEER_PYTHON) -m venv .venv/peers

.venv/peers/has-onnxruntime: | .venv/peers/bin/python
	.venv/peers/bin/python -m pip install --quiet "onnxruntime>=1.32"
	touch $@

.venv/peers/has-rapidocr: .venv/peers/has-onnxruntime
	.venv/peers/bin/python -m pip install --quiet "rapidocr>=3.10"
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
