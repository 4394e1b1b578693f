PYTHON ?= python$(shell cat .python-version)
# `make TORCH=cpu` or `TORCH=cu126` takes that build of torch instead of PyPI's: see docs/install.md.
TORCH_INDEX ?= https://download.pytorch.org/whl/$(TORCH)
# DVC starts each stage with whichever `python` comes first on the PATH.
VENV = . .venv/bin/activate &&
PIP ?= python -m pip
PYTEST = $(VENV) pytest --numprocesses 2 --dist loadfile
INSTALL = $(VENV) $(PIP) install --quiet --constraint .venv/constraints.txt

.PHONY: all test test-slow install

# `check` runs alone first, so that its download of the weights shows its progress.
all: install
	test -e .git || git init --quiet
	$(VENV) dvc repro check
	$(VENV) veinid run
	@$(VENV) veinid results

test: install
	$(VENV) ruff check . && ruff format --check . && mypy --num-workers 2 && lint-imports
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	test .venv/installed -nt .python-version || $(PYTHON) -m venv --clear .venv
ifeq ($(TORCH),cu126)  # whose last release is older than the torch that we pin
	grep -v ^torch constraints.txt > .venv/constraints.txt
else
	cp constraints.txt .venv
endif
ifdef TORCH
	$(INSTALL) --no-deps --force-reinstall --index-url $(TORCH_INDEX) torch torchvision
endif
	$(INSTALL) --editable ".[dev]"
	touch $@
