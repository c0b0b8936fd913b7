PYTHON ?= python3
VERSION := $(shell cat .python-version)
BIN := .venv/bin
BOOT := plugins/wattrun/compute/gce/boot
UV := .venv-uv/bin/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python
DATA := include/data/pairs.parquet

COMMA := ,
COMPILE := $(UV) pip compile - --quiet --no-header --no-annotate --no-build --python-version $(VERSION)
pin = pins=$$(echo '$(2)' | $(COMPILE) $(BOOT)/requirements.in --python-platform x86_64-manylinux_2_35) \
	&& printf '\043 Python $(VERSION)\n%s\n' "$$pins" >$(BOOT)/requirements-$(1).txt

# uv compiles no bytecode, so without a cache every start would compile each library again.
unexport PYTHONDONTWRITEBYTECODE
export GCSFS_NO_TELEMETRY := 1
export ORT_DISABLE_TELEMETRY := 1

test faults bench: export NO_GCE_CHECK := true

.PHONY: demo up data test lint faults bench pins

demo: $(DATA) ## Run the quickstart DAG through Airflow, and print its summary
	@$(BIN)/python -m scripts.demo

up: $(DATA) ## Airflow's UI on 127.0.0.1
	@$(BIN)/python -m scripts.up

data: $(DATA) ## The examples' input

test: lint ## Lint, types and tests
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

faults: .venv/dev ## The whole fault campaign
	$(BIN)/pytest tests/faults -m 'opt_in or not opt_in' --timeout 900 --verbose --numprocesses 2 --maxschedchunk 1

bench: .venv/bench ## Each speed figure beside its peer; ONLY=name picks some
	$(BIN)/python -m benchmarks $(ONLY)

pins: $(UV) ## Move the VMs' pins, and uv's, to the latest releases
	$(call pin,cpu,onnxruntime)
	$(call pin,gpu,onnxruntime-gpu[cuda$(COMMA)cudnn])
	pins=$$(echo uv | $(COMPILE) --generate-hashes) && echo "$$pins" >$(BOOT)/uv.txt

$(DATA): | .venv/run
	$(BIN)/python -m scripts.quickstart_data

demo up: .venv/run

# From another folder, because pyenv's python3 refuses to start in this one unless it has the project's version.
$(UV): $(BOOT)/uv.txt
	cd / && $(PYTHON) -m venv --clear "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet --disable-pip-version-check --require-hashes --requirement $<

# A .venv from another Python is made again.
ifneq ($(shell $(BIN)/python -c 'import sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null),$(VERSION))
.PHONY: .venv/pyvenv.cfg
endif
.venv/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet --clear --python $(VERSION)

.venv/run: pyproject.toml .venv/pyvenv.cfg | $(UV)
	$(INSTALL) --editable '.[airflow,gce,cpu]'
	@touch $@

.venv/dev: .venv/run
	$(INSTALL) --editable '.[airflow,gce,cpu]' --group dev
	@touch $@

.venv/bench: .venv/dev
	$(INSTALL) --editable '.[airflow,gce,cpu]' --group bench
	@touch $@
