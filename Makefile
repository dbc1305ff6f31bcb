PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests and the reported figures use 2.13.0. On macOS 13 the last release is 2.11.
TORCH ?= torch>=2.11,<=2.13.0
NO_TORCH := Could not install torch. It needs Python 3.10 or newer, and does not run on Intel Macs. \
	To use another Python, delete $(VENV) and run: make PYTHON=python3.12
# A file's tests share trained models, so they stay in one process.
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

.PHONY: train snips test test-all lint benchmark model-cards gpu-check gpu-train

$(VENV)/.installed: setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install "$(TORCH)" || { echo "$(NO_TORCH)" >&2; exit 1; }
	$(BIN)/pip install -e .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install -e ".[dev]"
	touch $@

train: $(VENV)/.installed
	$(BIN)/cgps train $(ARGS)

# A model of real requests, and its export with a web page.
snips: $(VENV)/.installed
	$(BIN)/pip install -e ".[onnx]"
	$(BIN)/cgps train --task snips --output_dir runs/snips $(ARGS)
	$(BIN)/cgps export runs/snips --page --output_dir exports/snips

test: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-all: test
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(VENV)/.installed
	$(BIN)/python benchmarks/run.py $(ARGS)

model-cards: $(VENV)/.installed-dev
	$(BIN)/python model_cards/rebuild.py $(ARGS)

# These two install nothing: they take the environment above if it exists, and otherwise PYTHON's.
OFFLINE = HF_HUB_OFFLINE=1 PYTHONPATH=".$${PYTHONPATH:+:$$PYTHONPATH}" \
	$(or $(wildcard $(BIN)/python),$(PYTHON))
PRESET ?= paper-full
MINUTES ?= 8

gpu-check:
	$(OFFLINE) benchmarks/gpu_check.py $(ARGS)

gpu-train:
	$(OFFLINE) training/train.py --preset $(PRESET) $(if $(filter lstm%,$(PRESET)),--task gscan) \
		--max_minutes $(MINUTES) $(ARGS)
