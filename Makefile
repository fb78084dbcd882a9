# Each target sets up what it needs. CONTRIBUTING.md describes them.

SHELL := /bin/bash
PYTHON ?= python3
export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
FUZZ_SECONDS ?= 600
CORES := $(shell nproc)
# Passed through the environment, so that a path stays text.
export IMAGE CORNERS ONLY PLATFORM RUNTIMES STAGES LOGS PATIENCE
export ORT_DISABLE_TELEMETRY := 1
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(CORES)
# Packages download while the library compiles. Ninja and pytest choose their own numbers of jobs.
BOTH := $(MAKE) --no-print-directory --jobs=2
unexport MAKEFLAGS
# uv leaves modules to be compiled on their first import, which would otherwise be every import.
unexport PYTHONDONTWRITEBYTECODE

# Otherwise PyTorch's idle threads spin for milliseconds, on cores that a timed peer or another test
# needs.
export GOMP_SPINCOUNT := 10000

ifneq ($(shell command -v ccache),)
export CMAKE_CXX_COMPILER_LAUNCHER ?= ccache
export CMAKE_CUDA_COMPILER_LAUNCHER ?= ccache
# Go by the files that were read. Preprocessed text would show only one of nvcc's passes.
export CCACHE_DEPEND := 1
# Share objects between checkouts, unless the path has a space: Ninja would then be told of the
# other checkout's headers. Accept precompiled headers.
export CCACHE_BASEDIR := $(if $(word 2,$(CURDIR)),,$(CURDIR))
export CCACHE_SLOPPINESS := pch_defines,time_macros
endif

# $(call build,PRESET,OPTIONS). After the first time, Ninja itself knows when to configure.
build = { test build/$1/build.ninja -nt CMakePresets.json || cmake --preset $1 --log-level=NOTICE; } \
        && cmake --build build/$1 $2

.PHONY: demo library install test test-cpp test-python test-sanitizers test-processors test-no-avx \
        test-aarch64 test-large test-install test-release test-platforms test-windows test-compat \
        test-gpu headers fuzz lint format docs bench wheel kit

demo: .venv/build-tools
	@$(BOTH) .venv/runtimes library
	python examples/straighten/straighten.py $${IMAGE:+--image="$$IMAGE"} $${CORNERS:+--corners="$$CORNERS"}

install: .venv/build-tools
	@$(BOTH) .venv/requirements library
	@cmake --build build/dev --target test_libraries

wheel: .venv/build-tools $(if $(PLATFORM),.venv/zig)
	python tools/build_wheel.py dist "$$PLATFORM"

# oneop itself is installed as a pointer to python/, where `library` links all that is not Python.
.venv/build-tools: requirements-build.txt pyproject.toml CMakeLists.txt
	test -d .venv || $(PYTHON) -m venv .venv
	pip install --quiet uv
	uv pip install --quiet -r $<
	uv pip install --quiet --no-build-isolation -Cwheel.cmake=false -Ceditable.mode=inplace \
	  --reinstall-package oneop --editable .
	touch $@

.venv/runtimes: requirements-demo.txt .venv/build-tools
	uv pip install --quiet -r $<
	touch $@

.venv/requirements: requirements-dev.txt requirements-ocr.txt .venv/runtimes
	uv pip install --quiet -r $<
	uv pip install --quiet --no-deps --compile-bytecode -r requirements-ocr.txt
	touch $@

.venv/zig: pyproject.toml .venv/build-tools
	uv pip install --quiet -r pyproject.toml --extra compiler
	touch $@

.venv/peers: requirements-bench.txt .venv/requirements
	uv pip install --quiet -r $<
	touch $@

library: .venv/build-tools
	@$(call build,dev,--target oneop)
	@cmake --install build/dev >/dev/null

test: test-cpp test-python

test-cpp: library
	@cmake --build build/dev --target oneop_tests
	ctest --test-dir build/dev --output-on-failure --parallel $(CORES)

test-python: install
	pytest --quiet --numprocesses auto --dist loadgroup $${ONLY:+-k "$$ONLY"}

# These two builds also run the CUDA kernels in the simulator.
test-sanitizers: .venv/build-tools
	@$(call build,asan)
	ctest --test-dir build/asan --output-on-failure --parallel $(CORES)
	@$(call build,tsan)
	ONEOP_ISA=baseline setarch -R build/tsan/tests/cpp/oneop_tests --gtest_filter='Threads.*:Cuda.*'

test-processors: test-no-avx test-aarch64

test-no-avx: library
	@cmake --build build/dev --target oneop_tests
	qemu-x86_64 -cpu qemu64 build/dev/tests/cpp/oneop_tests --gtest_brief=1

test-aarch64: .venv/build-tools
	@$(call build,aarch64)
	qemu-aarch64 -L /usr/aarch64-linux-gnu build/aarch64/tests/cpp/oneop_tests --gtest_brief=1 --gtest_filter='-Cuda.*'

test-large: install
	pytest -m large

test-install: install .venv/zig
	pytest --quiet --numprocesses auto --dist loadgroup -m install

test-release: install
	pytest --quiet -m release

test-platforms: install .venv/zig
	pytest --quiet --numprocesses auto --dist loadgroup -m platforms

test-windows: install .venv/zig
	pytest --quiet --capture=no -m windows

kit: install .venv/zig
	rm -rf build/kit
	python tools/make_kit.py build/kit "$$PLATFORM"

test-compat: install
	python tools/test_compat.py $$RUNTIMES

headers: .venv/build-tools
	cmake -DONEOP_HEADERS="$(CURDIR)/build/headers" -P cmake/headers.cmake
	uv pip install --quiet --target build/headers/include/packages filelock platformdirs wrapt

test-gpu:
	$(PYTHON) tools/test_gpu.py $$STAGES $${LOGS:+--logs="$$LOGS"} $${PATIENCE:+--patience="$$PATIENCE"}

fuzz: .venv/build-tools
	@$(call build,fuzz)
	cd build/fuzz && for target in arguments kernels plugin_fields sampling warp; do mkdir -p corpus/$$target && \
	  tests/cpp/fuzz_$$target -max_total_time=$(FUZZ_SECONDS) -timeout=20 -verbosity=0 -print_funcs=0 \
	    -print_final_stats=1 corpus/$$target || exit 1; done

lint: .venv/requirements
	pre-commit run --all-files --hook-stage manual --show-diff-on-failure

# A hook fails if it has changed a file, so the second round gives the verdict.
format: .venv/requirements
	pre-commit run --all-files >/dev/null || pre-commit run --all-files

docs: install
	python tools/write_reference.py
	mkdocs build --strict --quiet

bench: install .venv/peers
	python benchmarks/run.py "$$ONLY"
