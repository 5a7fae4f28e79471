PYTHON ?= python3
ARGS ?=
INSTALL = -m pip install --quiet --disable-pip-version-check
DEV = .venv/bin
CUDA = .venv-cuda
GPU_PYTHON ?= $(PYTHON)
GPU_WHEELS = dist/gpu-wheels

.PHONY: run test lint test-cuda test-paddle test-frameworks test-cluster test-windows test-gpu gpu-wheels bench docs zipapp

# A diagnosis is no failure of make, so the exit status is left to direct calls.
run: .venv-run/installed
	@.venv-run/bin/accel-doctor run --fail-on never $(ARGS)

test: .venv/installed
	$(DEV)/pytest -n 2 $(ARGS)

lint: .venv/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy --strict

test-cuda: .venv/installed $(CUDA)/installed
	$(DEV)/pytest -m cuda $(ARGS)

test-paddle: .venv/installed .venv-paddle/installed
	$(DEV)/pytest -m paddle $(ARGS)

test-frameworks: .venv/installed $(CUDA)/installed .venv-frameworks/installed
	$(DEV)/pytest -m frameworks $(ARGS)

test-windows: .venv/installed .venv-windows/installed
	$(DEV)/pytest -m windows $(ARGS)

test-cluster: .venv/installed
	$(DEV)/python $(INSTALL) ClusterShell
	NODES=3 tests/platforms/slurm.sh $(DEV)/pytest -m cluster $(ARGS)

# With the wheels at hand this needs no network. torch is that of GPU_PYTHON.
test-gpu: | $(GPU_WHEELS)
	tests/platforms/offline-venv.sh $(GPU_PYTHON) $(GPU_WHEELS) .venv-gpu
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv-gpu/bin/python -m pytest -m gpu tests/e2e/test_gpu.py $(ARGS)

gpu-wheels: | $(GPU_WHEELS)

$(GPU_WHEELS):
	$(PYTHON) -m pip download --quiet --only-binary :all: --dest $@.part $(WHEEL_OPTIONS) \
		pip setuptools imagesize nvidia-ml-py packaging jsonschema pytest
	mv $@.part $@

SIMULATE = unshare --net $(DEV)/python tests/sim/simulate.py
RUN_SPEED = $(DEV)/python -m benchmarks.run_speed $(CUDA)/torch-2.14.1/bin/python

# Every benchmark runs, and then a missed limit fails the target.
bench: .venv/installed
	$(DEV)/python -m compileall -q accel_doctor checks
	$(MAKE) -j1 --keep-going bench-run bench-ps bench-dataloader bench-checkpoint bench-ticket

bench-run: $(CUDA)/installed .venv-peers/installed
	$(SIMULATE) tests/sim/scenarios/one-gpu.json -- $(RUN_SPEED) .venv-peers/bin/python
	$(SIMULATE) tests/sim/scenarios/eight-gpus.json -- $(RUN_SPEED)

bench-ps:
	$(SIMULATE) tests/sim/scenarios/healthy.json -- $(DEV)/python -m benchmarks.ps_speed

bench-%:
	$(DEV)/python -m benchmarks.$*_speed

# With the dependencies that the oldest supported Python takes.
zipapp: .venv-run/installed
	rm -rf build
	.venv-run/bin/python -m pip wheel --quiet --no-deps --wheel-dir build/wheel .
	.venv-run/bin/python $(INSTALL) --no-compile --target build/zipapp --only-binary :all: \
		--python-version 3.9 build/wheel/*.whl
	.venv-run/bin/python tools/build_zipapp.py build/zipapp dist/accel-doctor.pyz

docs: .venv/installed
	$(DEV)/python -m tests.findings_page > docs/findings.md

# Without torch, so that `run` examines the user's Python and not this one.
.venv-run/installed: pyproject.toml
	$(PYTHON) -m venv .venv-run
	.venv-run/bin/python $(INSTALL) --upgrade pip
	.venv-run/bin/python $(INSTALL) -e .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(DEV)/python $(INSTALL) --upgrade pip
	$(DEV)/python $(INSTALL) -e '.[test,lint]' \
		'torch==2.13.0; python_version >= "3.10" and python_version < "3.15"' \
		'torch==2.8.0; python_version < "3.10"' 'torch==2.16.0; python_version >= "3.15"'
	touch $@

.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python $(INSTALL) ai-infradr==0.1.0 cuda-doctor==0.2.0 env-doctor==0.3.5
	touch $@

.venv-paddle/installed:
	$(PYTHON) -m venv .venv-paddle
	.venv-paddle/bin/python $(INSTALL) paddlepaddle==3.3.1
	touch $@

UNPACK = $(PYTHON) $(INSTALL) --no-deps --no-compile --upgrade --target $(@D)
JAX = jax==0.7.2 jaxlib==0.7.2

.venv-frameworks/installed:
	$(UNPACK)/tensorflow tensorflow==2.20.0
	$(UNPACK)/tensorflow-cpu tensorflow-cpu==2.20.0
	$(UNPACK)/jax $(JAX)
	$(UNPACK)/jax-cuda12 $(JAX) jax-cuda12-plugin==0.7.2 jax-cuda12-pjrt==0.7.2
	$(UNPACK)/jax-cuda13 $(JAX) jax-cuda13-plugin==0.7.2 jax-cuda13-pjrt==0.7.2
	$(UNPACK)/paddle-gpu paddlepaddle-gpu==2.6.2
	touch $@

.venv-windows/installed:
	$(UNPACK)/torch --platform win_amd64 --python-version 3.11 torch==2.8.0
	touch $@

# About 17 GB.
$(CUDA)/installed:
	$(PYTHON) -m venv $(CUDA)/torch-2.14.1
	$(CUDA)/torch-2.14.1/bin/python $(INSTALL) torch==2.14.1 torchvision==0.29.1 numpy
	$(PYTHON) -m venv $(CUDA)/torch-2.8.0
	$(CUDA)/torch-2.8.0/bin/python $(INSTALL) torch==2.8.0 torchvision==0.23.0 torchaudio==2.8.0 numpy
	$(CUDA)/torch-2.8.0/bin/python $(INSTALL) --no-deps --upgrade --target $(CUDA)/cudnn-9.1 nvidia-cudnn-cu12==9.1.0.70
	$(CUDA)/torch-2.8.0/bin/python -m pip download --quiet --dest $(CUDA)/wheels-2.8.0 torch==2.8.0
	touch $@
