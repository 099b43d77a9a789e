# The arguments of `make train`, as in `make train ARGS="agent=fast_dqn env=pong"`.
ARGS ?= agent=dqn env=taxi
# ale-py has no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
# The arguments with which pip installs torch. Set it to select another version or build.
TORCH ?= torch
BIN := .venv/bin

.PHONY: train test benchmark

train: .venv/installed
	$(BIN)/python scripts/train.py $(ARGS)

# Each test worker has one core, so it gets one thread.
test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

benchmark: .venv/installed-baselines
	$(BIN)/python scripts/benchmark.py

# The package and its required dependencies.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install $(TORCH)
	$(BIN)/pip install -e .
	touch $@

# One extra of pyproject.toml.
.venv/installed-%: .venv/installed
	$(BIN)/pip install -e ".[$*]"
	touch $@
