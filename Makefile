PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench gpu-check test-faults test-slurm test-lowest reference

run: .venv/installed
	$(BIN)/fambench run $(ARGS)

test: lint
	$(BIN)/pytest -n auto --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/pytest -m "target and not cuda" $(ARGS)

# It installs nothing, so that it runs offline in the environment that PYTHON names.
gpu-check: SHELL := bash
gpu-check: export CUDA_DEVICE_MAX_CONNECTIONS := 32
gpu-check:
	set -o pipefail; { \
		$(PYTHON) -c "import torch; print(torch.cuda.get_device_name(), torch.__version__)" || exit; \
		$(PYTHON) -m pytest -q -m "cuda and not target" -n 8; tests=$$?; \
		$(PYTHON) -m pytest -q -m "cuda and target" --durations 5 && exit $$tests; \
	} 2>&1 | tee gpu-check.txt

test-faults: .venv/installed-dev
	$(BIN)/pytest -m faults $(ARGS)

test-slurm: .venv/installed-dev
	tests/runs/with_slurm.sh $(BIN)/pytest -m slurm $(ARGS)

# The oldest release of each direct dependency that pyproject.toml allows, in a venv of its own.
test-lowest: .venv/installed-dev
	$(BIN)/uv venv --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --python .venv-lowest --resolution lowest-direct --editable ".[dev]"
	.venv-lowest/bin/pytest -n auto --dist loadfile $(ARGS)

reference: .venv/installed
	$(BIN)/fambench run quick --out reports/reference/quick
	$(BIN)/fambench run standard --data $(DATA)/covid20-128 --out reports/reference/standard
	$(BIN)/fambench run examples/hippocampus.toml --data $(DATA)/hippocampus \
		--out reports/reference/hippocampus

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --editable ".[thop]"
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --editable ".[dev]"
	touch $@ .venv/installed
