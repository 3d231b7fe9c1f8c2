BIN := .venv/bin

.PHONY: setup demo test test-all test-vm lint constraints

setup:
	@sh scripts/setup.sh

demo: setup
	$(BIN)/fairtrial demo

test:
	@sh scripts/setup.sh test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

# Everything: also real agent programs, other toolchains, containers, workers, peers and a browser.
# These tests often wait, so two cores have room for three at a time.
test-all: test
	@sh scripts/setup.sh test-all
	$(BIN)/pytest -q -n 3 --dist worksteal -m slow

# The sandboxes as an ordinary user of a real kernel with cgroup v2. It is too slow for CI.
test-vm:
	@sh scripts/setup.sh test-vm
	sh scripts/vm/run.sh

lint:
	@sh scripts/setup.sh lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

constraints: setup
	$(BIN)/uv pip compile -q --upgrade --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate pyproject.toml -o constraints.txt
