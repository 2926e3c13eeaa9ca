# Every target creates .venv if it is missing, and builds and installs the present sources in it.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
BUILD := $(PIP) --no-build-isolation
CXX_FILES := $(shell find csrc tests -name '*.h' -o -name '*.cpp')
export PATH := $(BIN):$(PATH)

.PHONY: demo test bench lint sanitize install

demo: install
	$(BIN)/beoskit reproduce

test: install
	$(BIN)/pytest

bench: install
	$(BIN)/pytest benchmarks

lint: install
	$(BUILD) -Cbuild-dir=build/release '.[lint]'
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=python $(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	find csrc -name '*.cpp' | xargs -P 2 -n 1 $(BIN)/clang-tidy --quiet -p build/release

# Python itself is not instrumented, so the runtime is preloaded, and leaks are tested elsewhere.
sanitize: install
	$(BUILD) --no-deps --upgrade --target build/asan-site -Cbuild-dir=build/asan \
		-Cinstall.strip=false -Ccmake.define.BEOSKIT_SANITIZE=address,undefined .
	PYTHONPATH=build/asan-site ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		$(BIN)/pytest tests/kernels -m 'not large'

install: .venv/.tools
	$(BUILD) -Cbuild-dir=build/release '.[test]'

.venv/.tools: constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) scikit-build-core pybind11 cmake ninja
	touch $@
