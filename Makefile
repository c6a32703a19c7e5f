# Each target sets up what it needs: .conda/ where a conda is installed, and .venv/ otherwise.
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
ENV := $(if $(CONDA),.conda,.venv)
RUN := PATH="$(CURDIR)/$(ENV)/bin:$$PATH"
READY := $(ENV)/.ready
PYTHON ?= python3

.PHONY: demo test test-all lint check-wheel benchmark setup lock

demo: $(READY)
	$(RUN) reviewkit demo demo

# Many tests wait on a clock or a browser, so three workers suit two cores.
test: $(READY)
	$(RUN) pytest -n 3 --dist loadfile -m "not slow"

test-all: $(READY)
	$(RUN) pytest -n 3 --dist loadfile

lint: $(READY)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

check-wheel: $(READY)
	rm -rf dist
	$(ENV)/bin/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	$(ENV)/bin/python .ci/check_install.py dist/*.whl --packet tool-call-checker

benchmark: $(READY)
	$(RUN) python benchmarks/grading.py
	$(RUN) python benchmarks/waits.py
	$(RUN) python benchmarks/panel.py

setup: $(READY)

$(READY): environment.yml pyproject.toml requirements.lock
ifeq ($(CONDA),)
	$(PYTHON) -m venv .venv
else
	rm -rf .conda
	"$(CONDA)" env create --yes --quiet --prefix "$(CURDIR)/.conda" --file environment.yml
endif
	$(ENV)/bin/python -m pip install --quiet --constraint requirements.lock --editable ".[dev]"
	$(ENV)/bin/python -m compileall -q reviewkit
	touch $@

lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate --no-header \
		--output-file requirements.lock pyproject.toml
