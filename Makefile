PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# The Quarto in .tools/quarto, if there is one, and otherwise the one on the PATH.
# conda-forge's build names the wrong file for its HTML parser, and would then use a slower one.
QUARTO := $(wildcard $(CURDIR)/.tools/quarto)
QUARTO_ENV := $(if $(QUARTO),micromamba run -p $(QUARTO) env QUARTO_DENO_DOM=$(QUARTO)/lib/deno_dom.so)

# The project's address on GitHub, such as https://github.com/OWNER/NAME. With it, each page of the
# site links to its source and to Colab. The Pages workflow sets it.
REPOSITORY ?=

# One thread in each of several processes is quicker than the reverse, for work as small as ours.
# glibc is told to keep freed memory, or every update would fetch its pages from the system again.
ONE_THREAD := OMP_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456
PYTEST := $(ONE_THREAD) $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

# Hundreds of processes import the package, and each would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install lab export refresh check lint notebooks test test-full gpu-check docs readme quarto
.PHONY: pages live lint-scripts

install: .venv/.installed

.venv/.installed: settings.ini setup.py pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

lab: install
	$(BIN)/saccade-nb lab $(ARGS)

export: install
	$(BIN)/nbdev-export

# Store new outputs in the notebooks named by NB.
refresh: export
	$(BIN)/python tools/notebooks.py --save $(or $(NB),$(error name the notebooks: make refresh NB=nbs/00_tour.ipynb))

# Export, run and test the one notebook named by NB.
check: export
	$(ONE_THREAD) $(BIN)/python tools/check_notebook.py $(or $(NB),$(error name a notebook: make check NB=nbs/00_tour.ipynb))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: install
	$(BIN)/python tools/check_export.py
	$(ONE_THREAD) $(BIN)/python tools/notebooks.py

# mypy keeps only one core busy, so it runs beside the notebooks.
test: install
	$(MAKE) --no-print-directory -j2 lint notebooks
	$(PYTEST)

.tools/mamba_ssm: | install
	sh tools/install_mamba_ssm.sh $@

test-full: docs lint-scripts .tools/mamba_ssm
	$(PYTEST) -m full

# This installs nothing and needs no network. With no .venv, it uses the Python that is there.
gpu-check:
	PYTHONPATH=$(CURDIR) $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) tools/gpu_check.py $(ARGS)

quarto:
	@$(QUARTO_ENV) quarto --version >/dev/null 2>&1 || { \
	  echo "The site needs Quarto. Get it from https://quarto.org/docs/get-started/, or run:"; \
	  echo "  micromamba create -y -p $(CURDIR)/.tools/quarto -c conda-forge quarto"; exit 1; }

.tools/node_modules/katex:
	@command -v npm >/dev/null || { echo "The site needs npm, to fetch KaTeX: install Node.js."; exit 1; }
	npm install --prefix .tools --no-save --no-audit --no-fund katex@0.16.22

live/node_modules: live/package.json
	cd live && npm install
	touch $@

lint-scripts: live/node_modules
	npm --prefix live run lint

# With NB, this renders only those notebooks' pages, into the site that is there.
pages: install quarto
	$(QUARTO_ENV) $(BIN)/python tools/build_site.py --repository "$(REPOSITORY)" $(NB)

live: install live/node_modules
	$(ONE_THREAD) $(BIN)/python tools/build_live.py

# Quarto keeps only one core busy, so the models are exported beside it.
docs: install quarto .tools/node_modules/katex
	$(MAKE) --no-print-directory -j2 pages live
	$(BIN)/python tools/add_live.py _docs
	mkdir -p _docs/katex
	cp -R $(addprefix .tools/node_modules/katex/dist/,katex.min.js katex.min.css fonts) _docs/katex

readme: install quarto
	rm -rf _proc
	$(QUARTO_ENV) $(BIN)/nbdev-proc-nbs --n-workers 0 --file-glob index.ipynb
	$(QUARTO_ENV) $(BIN)/nbdev-readme
	$(BIN)/python tools/readme_links.py
