# Every target but gpu-check creates .venv if it is missing, and installs the present sources in it.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PINNED := --quiet --disable-pip-version-check --constraint "$(CURDIR)/constraints.txt"
PIP := $(BIN)/python -m pip install $(PINNED)
IN_VENV := PATH="$(BIN):$$PATH"
BUILD := $(IN_VENV) $(PIP) --no-build-isolation
CXX_FILES := $(shell find csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

# Python itself is not instrumented, so a sanitizer's runtime is preloaded.
preload = LD_PRELOAD="$$($(CXX) -print-file-name=lib$(1).so) $$($(CXX) -print-file-name=libstdc++.so)"
ASAN := $(call preload,asan) ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0
TSAN := $(call preload,tsan) TSAN_OPTIONS=halt_on_error=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
AVX2 := BEOSKIT_ISA=avx2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2 ONEDNN_MAX_CPU_ISA=AVX2
MAIN_RACES := (500_steps or products or million)

.PHONY: demo test test-library test-commands bench docs lint sanitize wheel-check gpu-check
.PHONY: install sanitized-emulators FORCE

demo: install
	$(BIN)/beoskit reproduce

# In two halves, which `make -j2 test` runs side by side.
test: test-library test-commands

test-library: install build/emulator .venv/.cute
	$(BIN)/pytest --emulator=build/emulator/plain --durations=5 --ignore=tests/commands

test-commands: install build/emulator
	$(BIN)/pytest --emulator=build/emulator/plain --durations=5 tests/commands

bench: install
	$(PIP) einops jax opt-einsum
	$(PIP) --no-deps -r benchmarks/requirements.txt
	$(BIN)/pytest benchmarks/test_paper_shape.py --benchmark-quiet --chart=build/speed.png
	$(BIN)/pytest benchmarks/test_other_shapes.py benchmarks/test_scaling.py --benchmark-quiet
	$(BIN)/pytest benchmarks/test_any_model.py --benchmark-quiet --passes 15
	if $(BIN)/beoskit info | grep -q avx512; then \
		$(AVX2) $(BIN)/pytest benchmarks/test_paper_shape.py --benchmark-quiet \
		-k '$(MAIN_RACES) and (beoskit or handwritten)'; fi

docs: install .venv/.checkers
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

lint: install build/emulator .venv/.checkers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=python $(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/clang-tidy --quiet -p build/release csrc/cpu/*.cpp csrc/bindings/cpu_module.cpp
	$(BIN)/clang-tidy --quiet -p build/emulator csrc/cuda/*.cu csrc/bindings/cuda_module.cpp \
		tests/emulator/*.cpp

sanitize: install sanitized-emulators
	BEOSKIT_CUDA=OFF $(BUILD) --no-deps --upgrade --target build/asan-site -Cbuild-dir=build/asan \
		-Cinstall.strip=false -Ccmake.define.BEOSKIT_SANITIZE=address,undefined .
	$(ASAN) PYTHONPATH=build/asan-site $(BIN)/pytest -qs tests/kernels -m 'not large' \
		--emulator=build/emulator/asan --hypothesis-profile=brief
	$(TSAN) $(BIN)/pytest -qs tests/kernels --backend=emulator \
		--emulator=build/emulator/tsan --hypothesis-profile=brief

# Installs as a stranger without nvcc would: a wheel from the sdist, in a new environment elsewhere.
wheel-check: .venv/.checkers
	set -e; place=$$(mktemp -d); trap 'rm -rf "$$place"' EXIT; \
	BEOSKIT_CUDA=OFF $(IN_VENV) $(BIN)/python -m build --no-isolation --outdir "$$place" >/dev/null; \
	cd "$$place"; $(PYTHON) -m venv env; env/bin/pip install --no-compile $(PINNED) beoskit-*.whl; \
	env/bin/beoskit info --check; \
	env/bin/beoskit run "$(CURDIR)/tests/stored/table.csv" --target y --steps 100 --no-progress

# For a machine with a GPU. It needs no network, and uses the packages that $(PYTHON) has.
gpu-check: export PYTHONPATH := $(CURDIR)/build/gpu-site
gpu-check:
	BEOSKIT_CUDA=ON $(PYTHON) -m pip install --no-index --no-build-isolation --no-deps --upgrade \
		--target build/gpu-site -Cbuild-dir=build/gpu .
	$(PYTHON) -c "import torch; print(torch.cuda.get_device_name())"
	$(PYTHON) -m beoskit info --check
	$(PYTHON) -m pytest --backend=cuda --ignore=tests/commands/test_sweep.py
	for tool in memcheck racecheck synccheck; do \
		PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $$tool --error-exitcode 1 \
			--kernel-name kns=beoskit $(PYTHON) -m beoskit info --check || exit; \
	done
	$(PYTHON) -m pytest benchmarks/test_paper_shape.py --device=cuda --benchmark-quiet \
		-k '$(MAIN_RACES) and not (compiled or jax or curvlinops)'

install: .venv/.tools
	$(BUILD) -Cbuild-dir=build/release '.[test]'

build/emulator: .venv/.tools FORCE
	$(IN_VENV) cmake -S tests/emulator -B $@ -G Ninja --log-level WARNING $(CMAKE_ARGS) \
		-Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)"
	$(IN_VENV) cmake --build $@ --target cuda_plain

sanitized-emulators: build/emulator
	$(IN_VENV) cmake --build $< --target cuda_asan cuda_tsan

.venv/.tools: constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) scikit-build-core pybind11 cmake ninja
	touch $@

# Only its headers are used.
.venv/.cute: .venv/.tools | install
	$(PIP) --no-deps nvidia-cutlass
	touch $@

.venv/.checkers: .venv/.tools
	$(PIP) build clang-format clang-tidy import-linter mypy myst-parser pandas-stubs ruff \
		scipy-stubs sphinx types-tqdm
	touch $@
