PYTHON ?= python3
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
# After `make r`, ENVIRONMENT=.r-env runs the other targets with R.
ENVIRONMENT ?= .venv
BIN = $(ENVIRONMENT)/bin

.PHONY: demo test lint docs r

demo: $(ENVIRONMENT)/.installed
	$(BIN)/trajecta demo --out demo-output

test: $(ENVIRONMENT)/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(ENVIRONMENT)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(ENVIRONMENT)/.installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[docs]'
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . site
	cp site/README.html site/index.html

r: .r-env/.installed
	.r-env/bin/trajecta install-r

%/.installed: %/.created pyproject.toml constraints.txt renv.lock
	$*/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[test,lint]'
	touch $@

.venv/.created:
	$(PYTHON) -m venv .venv
	touch $@

.r-env/.created: environment.yml
	$(if $(CONDA),,$(error Install micromamba, mamba or conda first))
	rm -rf .r-env
	$(CONDA) env create --yes --prefix "$(CURDIR)/.r-env" --file environment.yml
	touch $@
