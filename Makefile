PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.package
	$(BIN)/priorfit glm examples/election.csv "vote ~ leaning + age + education" --family bernoulli --prior weak --exp \
		--report report.html

test: .venv/.test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

# An editable install compiles nothing, which would slow the first run.
.venv/.package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/.test .venv/.lint: .venv/.%: .venv/.package
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
