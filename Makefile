# Needs only Python 3.11 or later. uv goes into .tools, and the project into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
SYNC := $(UV) sync --quiet --frozen --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')"

.PHONY: demo test lint docs bench-setup setup

demo: $(UV)
	@$(SYNC) --inexact --no-dev
	@$(BIN)/python run_eval.py $(FILES)

test: setup
	$(BIN)/pytest -n auto

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p aionis
	$(BIN)/lint-imports

# Rewrites what is generated from the code: the command reference.
docs: setup
	$(BIN)/python docs/generate_commands.py > docs/commands.md

setup: $(UV)
	@$(SYNC) --inexact --all-extras

bench-setup: $(UV)
	@$(SYNC) --inexact --all-extras --group bench

$(UV):
	@$(PYTHON) -m venv .tools
	@.tools/bin/pip install --quiet --disable-pip-version-check uv
