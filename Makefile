# Every target but gpu-check creates .venv if it is missing, and installs the present sources in it.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PINNED := --quiet --disable-pip-version-check --constraint "$(CURDIR)/constraints.txt"
PIP := $(BIN)/python -m pip install $(PINNED)
# The tools for C++ have their own environment, so that a user's install never meets them.
TOOLS := $(CURDIR)/build/tools/bin
WITH_TOOLS := PATH="$(TOOLS):$$PATH" MAKEFLAGS=
CONFIGURE = $(WITH_TOOLS) cmake -G Ninja --log-level WARNING $(CMAKE_ARGS) \
	-DPython_EXECUTABLE=$(TOOLS)/python -Dpybind11_DIR="$$($(TOOLS)/python -m pybind11 --cmakedir)"
OFFLINE_BUILD := $(WITH_TOOLS) $(PIP) --no-index --no-build-isolation --no-deps
# The tests of the choice between backends would only repeat the kernels' work under a sanitizer.
KERNEL_TESTS := tests/kernels --ignore=tests/kernels/test_backends.py
RELEASE := --config-settings=build-dir=build/release
PYTEST := $(BIN)/pytest --emulator=build/emulator/plain --durations=5

# Folders too, since a deleted file leaves no other trace.
SOURCES := CMakeLists.txt $(shell find csrc python -name __pycache__ -prune -o -print)
CXX_FILES := $(shell find csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')
TEST_EXTRA = $(shell $(PYTHON) -c "import tomllib; \
	print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['test'])")
LOWER_BOUNDS = $(shell sed -n '/^dependencies/,/^test /p' pyproject.toml | \
	grep -o '[a-z0-9-]*>=[0-9.]*' | sed 's/>=/==/')

# Python itself is not instrumented, so a sanitizer's runtime is preloaded.
preload = LD_PRELOAD="$$($(CXX) -print-file-name=lib$(1).so) $$($(CXX) -print-file-name=libstdc++.so)"
ASAN := $(call preload,asan) ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0
TSAN := $(call preload,tsan) TSAN_OPTIONS=halt_on_error=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
AVX2 := BEOSKIT_ISA=avx2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2 ONEDNN_MAX_CPU_ISA=AVX2 \
	XLA_FLAGS=--xla_cpu_max_isa=AVX2
# Autograd frees and takes large blocks at every step, and glibc would fault them in anew each time.
KEEPING_MEMORY := MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=8000000000
HEADLINE := $(KEEPING_MEMORY) PYTHONPATH=tests$${PYTHONPATH:+:$$PYTHONPATH} \
	$(BIN)/python benchmarks/headline.py $(BENCH_ARGS)

# What a new user tries first, in an empty folder.
FIRST_COMMANDS = set -e; place=$$(mktemp -d); trap 'rm -rf "$$place"' EXIT; cd "$$place"; \
	$(BIN)/beoskit info --check; \
	$(BIN)/beoskit run "$(CURDIR)/tests/stored/table.csv" --target y --steps 100 --no-progress

.PHONY: demo install test test-slow bench bench-rest docs
.PHONY: lint lint-python lint-cpu lint-cuda sanitize sanitize-address sanitize-thread
.PHONY: install-check wheel-check gpu-check clang-check oldest-check
.PHONY: emulator sanitized-emulators

demo: .venv/.installed
	$(BIN)/beoskit reproduce

install: .venv/.installed .venv/.checkers

# TEST_JOBS is the number of processes, which have one thread each. With 0 the tests run in make's.
TEST_JOBS ?= auto
test: install emulator
	OMP_NUM_THREADS=1 $(PYTEST) --quiet --numprocesses=$(TEST_JOBS) --maxprocesses=8 -m 'not slow'

test-slow: install emulator
	$(PYTEST) -m slow

# The headline tables, for this processor and then, if that has AVX-512, for AVX2.
bench: install .venv/.peers
	@$(HEADLINE) --chart build/speed.png
	@if $(BIN)/beoskit info | grep -q 'instruction set.*avx512 ('; then $(AVX2) $(HEADLINE); fi

bench-rest: install .venv/.peers
	$(KEEPING_MEMORY) $(BIN)/pytest benchmarks --ignore=benchmarks/test_memory.py
	$(BIN)/pytest benchmarks/test_memory.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/language_model.py
	$(BIN)/python benchmarks/worst_case.py
	$(BIN)/python benchmarks/monitor_cost.py

docs: install
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

lint: lint-cpu lint-cuda lint-python

lint-python: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=python $(BIN)/lint-imports

lint-cpu: build/tools/.installed
	@$(TOOLS)/clang-format --dry-run --Werror $(CXX_FILES)
	$(CONFIGURE) -S . -B build/lint -DCMAKE_BUILD_TYPE=Release -DBEOSKIT_CUDA=OFF
	$(TOOLS)/clang-tidy --quiet -p build/lint csrc/cpu/*.cpp csrc/bindings/cpu_module.cpp

lint-cuda: emulator
	$(TOOLS)/clang-tidy --quiet -p build/emulator csrc/cuda/*.cu csrc/bindings/cuda_module.cpp \
		tests/emulator/*.cpp

sanitize: sanitize-address sanitize-thread

sanitize-address: install sanitized-emulators
	BEOSKIT_CUDA=OFF $(OFFLINE_BUILD) --upgrade --target build/asan-site \
		--config-settings=build-dir=build/asan --config-settings=install.strip=false \
		--config-settings=cmake.define.BEOSKIT_SANITIZE=address,undefined .
	$(ASAN) PYTHONPATH=build/asan-site $(BIN)/pytest -qs $(KERNEL_TESTS) -m 'not large' \
		--emulator=build/emulator/asan --hypothesis-profile=brief

sanitize-thread: install sanitized-emulators
	$(TSAN) $(BIN)/pytest -qs $(KERNEL_TESTS) --backend=emulator \
		--emulator=build/emulator/tsan --hypothesis-profile=brief

# In a new .venv, this sees beoskit's own dependencies and nothing else.
install-check: .venv/.installed
	$(FIRST_COMMANDS)

# A wheel from the sdist, as a stranger whose nvcc is broken would build it. A compiler cache knows
# the sources again only if pip unpacks them below this folder.
wheel-check: install
	rm -rf build/sdist build/wheel-site
	$(WITH_TOOLS) $(BIN)/python -m build --sdist --no-isolation --outdir build/sdist >/dev/null
	tar -xf build/sdist/*.tar.gz -C build/sdist
	diff -r csrc build/sdist/*/csrc
	CUDACXX=false TMPDIR="$(CURDIR)/build/sdist" $(PIP) $(RELEASE) --no-deps \
		--target build/wheel-site build/sdist/*.tar.gz
	PYTHONPATH=build/wheel-site $(BIN)/python -c \
		"from beoskit._kernels import _cpu; assert 'could not build' in _cpu.why_no_cuda"
	export PYTHONPATH="$(CURDIR)/build/wheel-site"; $(FIRST_COMMANDS)

gpu-check:
	$(PYTHON) tools/gpu_check.py

CLANG ?= clang++-14
clang-check: install
	CXX=$(CLANG) BEOSKIT_CUDA=OFF $(OFFLINE_BUILD) --upgrade --target build/clang-site \
		--config-settings=build-dir=build/clang --config-settings=cmake.define.BEOSKIT_WERROR=ON .
	PYTHONPATH=build/clang-site $(BIN)/pytest tests/kernels

# These go ahead of the packages in .venv. The pinned transformers, which Lightning imports, refuses the
# oldest safetensors. A stored checkpoint with dropout needs the masks that the pinned torch draws.
NEEDS_NEWER := -k "not language-model and not lightning and not (test_a_checkpoint_resumes and minibatches)"
oldest-check: install emulator
	$(BIN)/python -m pip install --quiet --upgrade --target build/oldest $(LOWER_BOUNDS)
	PYTHONPATH="$(CURDIR)/build/oldest" $(PYTEST) $(NEEDS_NEWER)

emulator: build/tools/.installed
	$(CONFIGURE) -S tests/emulator -B build/emulator
	$(WITH_TOOLS) cmake --build build/emulator --target cuda_plain

sanitized-emulators: emulator
	$(WITH_TOOLS) cmake --build build/emulator --target cuda_asan cuda_tsan

# The first install is a user's: isolated, and with the machine's CMake. Later ones build only what
# has changed.
.venv/.installed: pyproject.toml constraints.txt $(SOURCES)
	test -d .venv || $(PYTHON) -m venv .venv
	$(if $(wildcard .venv/.checkers),$(WITH_TOOLS) $(PIP) --no-build-isolation,$(PIP)) $(RELEASE) .
	touch $@

# Only the headers of nvidia-cutlass are used.
.venv/.checkers: pyproject.toml constraints.txt | .venv/.installed build/tools/.installed
	$(PIP) $(TEST_EXTRA) build import-linter mypy myst-parser pandas-stubs pybind11 ruff \
		scikit-build-core scipy-stubs sphinx types-tqdm
	$(PIP) --no-deps nvidia-cutlass
	touch $@

.venv/.peers: benchmarks/requirements.txt constraints.txt | .venv/.checkers
	$(PIP) einops jax opt-einsum
	$(PIP) --no-deps -r $<
	touch $@

build/tools/.installed: constraints.txt
	$(PYTHON) -m venv build/tools
	$(TOOLS)/python -m pip install $(PINNED) clang-format clang-tidy cmake ninja pybind11
	touch $@
