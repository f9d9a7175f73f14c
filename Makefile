# Each target makes its own virtual environment from a bare python3.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-slow test-bounds lint docs reference check-reference benchmark clean
.PHONY: soak test-partitions test-container test-x86

demo: $(VENV)/.has-base
	$(BIN)/gillespie-dask run examples/seir.yaml demo.zarr --t-end 200 --replicates 100000 \
		--seed 2026 --engine compiled --progress
	$(BIN)/gillespie-dask summary demo.zarr

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m 'not slow'

test-slow: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m slow

# The kernels, compiled with a check on every access through a pointer.
test-bounds: $(VENV)/.has-test
	GILLESPIE_DASK_CHECK_BOUNDS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal \
		tests/engines/test_random_networks.py tests/engines/test_binomial.py tests/inference/test_filter.py \
		tests/engines/test_hybrid_random_networks.py \
		-k "random_networks or engines_agree"

# docs/validation/faults.md describes these. Options go in ARGS: make soak ARGS='--processes 4'
soak: $(VENV)/.has-base
	$(BIN)/python benchmarks/soak.py $(ARGS)

test-partitions: $(VENV)/.has-base
	$(BIN)/python benchmarks/partitions.py $(ARGS)

test-container:
	$(PYTHON) benchmarks/container.py $(ARGS)

test-x86: $(VENV)/.has-base
	$(BIN)/python benchmarks/x86.py $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --exclude '*.md' .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The manual as a site. A broken link or anchor, or a page that docs/index.md does not list, fails it.
docs: $(VENV)/.has-docs
	rm -rf build/site
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs \
		--doctree-dir build/doctrees . build/site
	@echo "Open build/site/docs/index.html"

# The pages in docs/reference/api, from the docstrings and the commands' help.
reference: $(VENV)/.has-docs
	$(BIN)/python docs/generate_reference.py

check-reference: $(VENV)/.has-docs
	$(BIN)/python docs/generate_reference.py --check

# rebop needs Python 3.12 or later: make benchmark PYTHON=python3.12 VENV=.venv-benchmark
benchmark: $(VENV)/.has-benchmark
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.binomial
	$(BIN)/python -m benchmarks.calls
	$(BIN)/python -m benchmarks.delays
	$(BIN)/python -m benchmarks.networks
	$(BIN)/python -m benchmarks.integrator
	$(BIN)/python -m benchmarks.features

clean:
	rm -rf $(VENV) build demo.zarr benchmarks/results

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
