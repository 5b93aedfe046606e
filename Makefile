PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench test-faults test-slurm test-lowest reference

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
	$(BIN)/pytest -m target tests/benchmarks $(ARGS)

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
	$(BIN)/fambench run standard --data $(DATA) --out reports/reference/standard

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --editable ".[thop]"
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --editable ".[dev]"
	touch $@ .venv/installed
