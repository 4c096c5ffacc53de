ifeq ($(OS),Windows_NT)
$(error kgvqa does not run on native Windows. Run `wsl --install`, and install kgvqa inside WSL)
endif

VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
PIP := .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile
# Most installed modules are never imported. Python compiles the others on first use, and must cache them.
unexport PYTHONDONTWRITEBYTECODE
# For the packages that would print a SyntaxWarning on their first import.
PRECOMPILE := .venv/bin/python -W ignore -c 'import sys; __import__(sys.argv[1])'

# `make TORCH=cpu` installs PyTorch's CPU build, and later runs keep it until `make TORCH=pypi`.
INSTALLED_TORCH := $(if $(wildcard .venv/lib/python*/site-packages/torch-*+cpu.dist-info),cpu,pypi)
TORCH := $(if $(filter install-gpu,$(MAKECMDGOALS)),pypi,$(INSTALLED_TORCH))
TORCH_CPU_INDEX := https://download.pytorch.org/whl/cpu
ifeq ($(filter cpu pypi,$(TORCH)),)
$(error TORCH is '$(TORCH)'. Expected cpu or pypi)
endif
ifneq ($(TORCH),$(INSTALLED_TORCH))
.PHONY: .venv/installed
endif

.PHONY: repro results test test-all lint install install-gpu

repro: install
	@git rev-parse --git-dir >/dev/null 2>&1 || git init --quiet
	@.venv/bin/python -m pipeline.project.prepare
	.venv/bin/dvc repro
	@cat reports/scores.txt
	@echo "The full report is reports/index.html"
	@cat reports/citation.txt

# Measures the docs' tables on one CPU thread, with the public data in DATA. EXPERIMENTS selects some of them.
results: install
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 \
		.venv/bin/python -m benchmarks.results --data "$(or $(DATA),~/data)" $(EXPERIMENTS)

test: lint
	.venv/bin/pytest -n 2 -m "not slow"

test-all: lint
	.venv/bin/pytest -n 2

lint: .venv/dev.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports
	.venv/bin/mypy

install: .venv/installed

# The NER model would pin an older spaCy. A failed mamba-ssm build prints a notice and exits 0.
install-gpu: install
	$(PIP) --constraint requirements.txt timm einops ninja wheel
	.venv/bin/python scripts/install_mamba_ssm.py
	$(PIP) --no-deps https://s3-us-west-2.amazonaws.com/ai2-s2-scispacy/releases/v0.5.4/en_core_sci_scibert-0.5.4.tar.gz

# ScispaCy is pure Python, and runs on newer versions of Python and NumPy than it declares. The tests cover what we call.
.venv/installed: requirements.txt pyproject.toml .python-version
	@test -x .venv/bin/python || $(PYTHON) -m venv .venv; .venv/bin/python --version | grep -qF " $(VERSION)." || { \
		echo "kgvqa needs Python $(VERSION). Delete .venv if there is one, then run: make PYTHON=/path/to/python$(VERSION)"; \
		exit 1; }
	@echo "Installing into .venv, which takes a few minutes."
	@rm -f $@
ifneq ($(TORCH),$(INSTALLED_TORCH))  # either build satisfies the pin, so pip would keep the installed one
	.venv/bin/python -m pip uninstall -qq --yes torch torchvision \
		$$(.venv/bin/python -m pip freeze | grep -oE '^(triton|(cuda|nvidia)[-_][^=]+)==' | tr -d =)
endif
ifeq ($(TORCH),cpu)
	$(PIP) --no-deps --index-url $(TORCH_CPU_INDEX) --constraint requirements.txt torch torchvision
endif
	$(PIP) --requirement requirements.txt
	$(PIP) --no-deps --ignore-requires-python scispacy==0.6.2
	$(PIP) --no-deps --no-build-isolation --editable .
	@$(PRECOMPILE) pysbd
	@touch $@

.venv/dev.installed: .venv/installed requirements-dev.txt
	$(PIP) --requirement requirements-dev.txt
	@$(PRECOMPILE) pydub
	@touch $@
