PYTHON ?= python3
VENV ?= .venv
# The release that the project is tested with. For a CPU build, see the README.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin
# By path. The default import hook loses to a folder named hogwild, such as the clone seen from its parent.
EDITABLE := --config-settings editable_mode=compat -e
# pip would compile every module to bytecode, on one core. Python does it for those that are imported.
INSTALL := $(BIN)/python -m pip install --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test suite types kernels bench

run: $(VENV)/.installed
	$(BIN)/python -m hogwild --workers 8

# The kernels compile on the core that pip leaves idle, and mypy runs while tests wait.
test: $(VENV)/.installed
	$(MAKE) -j 2 $(VENV)/.installed-dev kernels
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(MAKE) -j 2 suite types

suite:
	$(BIN)/pytest -n 2 --dist worksteal

types:
	nice -n 19 $(BIN)/mypy
	$(BIN)/lint-imports

# Once, rather than in each of pytest's workers.
kernels:
	nice $(BIN)/python -c "from hogwild.runtime.launch.compiling import compile_missing; compile_missing()"

# FlappyBird's own requirements would replace pygame-ce. Some packages ship files that do not compile.
bench: $(VENV)/.installed-bench
	$(INSTALL) --quiet --no-deps flappy-bird-gymnasium
	$(BIN)/python -W ignore -m compileall -qq -j 0 $(VENV)/lib || true
	$(BIN)/python -m benchmarks $(ONLY)

$(VENV)/.installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) $(TORCH)
	$(INSTALL) $(EDITABLE) .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALL) $(EDITABLE) ".[$*]"
	touch $@
