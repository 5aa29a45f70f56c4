# Each target does its own set-up. CONTRIBUTING.md says what each one is for.
PYTHON ?= python3
CONDA ?= micromamba
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
# For one chapter: make notebooks CHAPTERS=book/04-mixings.ipynb
CHAPTERS ?= book/*.ipynb

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PIP_INSTALL := $(BIN)/python -m pip install --constraint $(CONSTRAINTS)
ENVS := $(CURDIR)/_build/envs
STRICT := --all --warningiserror --nitpick --keep-going

# The tensors are small: more threads gain nothing, and stall when the machine is busy.
export OMP_NUM_THREADS ?= 1

.PHONY: book test lint unit notebooks refresh links address clean
.PHONY: test-all test-workflows test-browser test-install test-mutations test-colab test-conda
.PHONY: test-lowest test-slow test-downloads test-visible

book: $(INSTALLED)
	$(BIN)/jupyter-book build . $(STRICT)
	test -s _build/html/book/intro.html
	@echo "Open _build/html/index.html"

test: lint unit notebooks

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A file's tests stay on one worker, so that they share its fits.
unit: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

# One run of each chapter checks its exercises' solutions too.
notebooks: $(INSTALLED)
	rm -rf _build/notebooks
	$(BIN)/python tools/append_solutions.py _build/notebooks $(CHAPTERS)
	$(BIN)/pytest --nbval-lax --nbval-current-env --nbval-cell-timeout 600 _build/notebooks

# Beyond what `make test` needs, these need git, Chromium and micromamba.
test-all: test test-workflows test-browser test-install test-mutations test-colab test-conda
test-all: test-lowest test-slow test-downloads test-visible

test-visible: $(INSTALLED)
	rm -rf _build/visible
	$(BIN)/python tools/append_solutions.py --visible _build/visible $(CHAPTERS)
	$(BIN)/pytest --nbval-lax --nbval-current-env --nbval-cell-timeout 600 _build/visible

test-slow: $(INSTALLED)
	$(BIN)/pytest -m slow

test-downloads: $(INSTALLED)
	ORTHOBOOK_TEST_DOWNLOADS=1 $(BIN)/pytest tests/datasets tests/studies/test_published.py

test-workflows: $(ENVS)/actionlint
	$</bin/actionlint .github/workflows/*.yml

test-browser: book $(VENV)/.installed-browser
	$(BIN)/pytest tests/book/slow/test_browser.py $(if $(SCREENSHOTS),--screenshots="$(SCREENSHOTS)")

test-install: $(INSTALLED)
	$(BIN)/pytest tests/book/slow/test_install.py

test-mutations: $(INSTALLED)
	$(BIN)/pytest tests/book/slow/test_mutations.py

test-colab: $(INSTALLED)
	$(BIN)/pytest --verbose tests/book/slow/test_colab.py --chapters $(CHAPTERS)

test-conda: $(ENVS)/conda/.installed
	rm -rf _build/conda
	$(CONDA) run --prefix $(<D) jupyter-book build . $(STRICT) --path-output _build/conda
	test -s _build/conda/_build/html/book/intro.html

test-lowest:
	mkdir -p $(ENVS)
	$(PYTHON) tools/lowest.py > $(ENVS)/lowest.txt
	$(MAKE) unit VENV=$(ENVS)/lowest CONSTRAINTS=$(ENVS)/lowest.txt

refresh: $(INSTALLED) links
	$(BIN)/python tools/refresh.py $(CHAPTERS)

links:
	$(PYTHON) tools/follow_address.py

# make address URL=https://github.com/ACCOUNT/REPOSITORY, or URL=none
# The address travels in the environment, so that neither make nor the shell interprets it.
override URL := $(value URL)
export URL
address:
	$(PYTHON) tools/set_address.py "$$URL"

clean:
	rm -rf _build

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) --editable ".[book,causal,dask,test]"
	touch $@

$(VENV)/.installed-browser: $(INSTALLED)
	$(PIP_INSTALL) --editable ".[browser]"
	touch $@

$(ENVS)/actionlint:
	$(CONDA) create --yes --prefix $@ --override-channels --channel conda-forge actionlint

$(ENVS)/conda/.installed: environment.yml pyproject.toml
	rm -rf $(@D)
	$(CONDA) env create --yes --prefix $(@D) --file environment.yml
	touch $@
