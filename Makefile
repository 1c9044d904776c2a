PYTHON ?= python3
VENV ?= .venv
OLDEST ?= .venv-oldest
NEWEST ?= .venv-newest
OFFLINE := .ci/loopback-only
IN_PAIRS := -n 2 --dist loadfile --no-loadscope-reorder
# For tests that share the cores. Torch's threads would spin while they wait for each other, and
# one test's notebook would starve the other's workers, which Ray gives a lower priority.
SHARING := OMP_WAIT_POLICY=PASSIVE RAY_worker_niceness=0 PYTHONPATH=$(abspath tests/startup)
# The environments are installed without bytecode, since few of their files are ever imported.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test test-fast lint test-js test-python test-long test-oldest test-newest environments bundle recordings

demo: $(VENV)/ready
	$(VENV)/bin/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) notebooks/quickstart.ipynb

test: lint test-js test-python

test-fast: $(VENV)/ready
	$(SHARING) $(VENV)/bin/pytest -q $(IN_PAIRS) tests/fast

lint: $(VENV)/ready js/node_modules/ready
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache
	cd js && npm run --silent check

test-js: js/node_modules/ready
	cd js && npm test --silent

test-python: $(VENV)/ready js/node_modules/ready
	$(SHARING) $(OFFLINE) $(VENV)/bin/pytest -q -m "not alone and not long" $(IN_PAIRS)
	$(OFFLINE) $(VENV)/bin/pytest -q -m "alone and not long"

test-long: $(VENV)/ready js/node_modules/ready
	$(SHARING) $(OFFLINE) $(VENV)/bin/pytest -q -m "long and not alone" $(IN_PAIRS)
	$(OFFLINE) $(VENV)/bin/pytest -q -m "long and alone"

test-oldest: $(OLDEST)/ready
	$(SHARING) $(OFFLINE) $(OLDEST)/bin/pytest -q -m "oldest and not long" $(IN_PAIRS) --ignore tests/browser

test-newest: $(NEWEST)/ready
	$(SHARING) $(OFFLINE) $(NEWEST)/bin/pytest -q -m "oldest and not long" $(IN_PAIRS) --ignore tests/browser

environments: $(VENV)/ready $(OLDEST)/ready $(NEWEST)/ready js/node_modules/ready

bundle: js/node_modules/ready
	$(VENV)/bin/python js/generate_types.py
	cd js && npm run --silent build

recordings: $(VENV)/ready
	$(OFFLINE) $(VENV)/bin/python notebooks/recordings/remake.py
	RLWIDGET_KEEP_RUNS=1 $(OFFLINE) $(VENV)/bin/pytest -q \
		tests/test_live_findings.py tests/test_gpus.py tests/test_watch.py \
		tests/test_profile.py tests/test_trouble.py tests/test_tune.py tests/test_sweeps.py \
		tests/test_dead_runs.py

$(VENV)/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q --no-compile -c constraints.txt -e ".[dev]"
	touch $@

$(OLDEST)/ready: pyproject.toml .ci/oldest.txt
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/pip install -q --no-compile -r .ci/oldest.txt -e .
	touch $@

$(NEWEST)/ready: pyproject.toml .ci/newest.txt
	micromamba create -q -y -p $(abspath $(NEWEST)) -c conda-forge python=3.13 pytorch-cpu pip
	$(NEWEST)/bin/pip install -q --no-compile -r .ci/newest.txt -e .
	touch $@

js/node_modules/ready: js/package-lock.json $(VENV)/ready
	.ci/get-tools $(VENV)
	cd js && npm ci --silent
	touch $@
