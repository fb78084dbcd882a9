# Each target sets up what it needs. CONTRIBUTING.md describes them.

SHELL := /bin/bash
PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)
HEADERS := $(CURDIR)/build/headers
TESTS := cmake -S . -GNinja -DONEOP_HEADERS="$(HEADERS)" -DONEOP_TESTS=ON -DONEOP_LIBRARY=OFF --log-level=WARNING
INPUTS := CMakeLists.txt pyproject.toml $(shell find cmake include ops python src tests/cpp -type f ! -name '*.pyc')
FUZZ_SECONDS ?= 600
# Passed through the environment, so that a path stays text.
export IMAGE CORNERS ONLY RUNTIMES STAGES LOGS PATIENCE
export ORT_DISABLE_TELEMETRY := 1
# Ninja chooses its own number of jobs.
unexport MAKEFLAGS

# Otherwise PyTorch's idle threads spin for milliseconds, on cores that a timed peer or another test
# needs.
export GOMP_SPINCOUNT := 10000

.PHONY: demo test test-cpp test-python test-sanitizers test-processors test-no-avx test-aarch64 \
        test-large test-install test-compat test-gpu headers fuzz lint format docs bench install wheel

demo: .venv/runtimes .venv/installed
	python examples/straighten/straighten.py $${IMAGE:+--image="$$IMAGE"} $${CORNERS:+--corners="$$CORNERS"}

install: .venv/installed .venv/requirements

wheel: .venv/build-tools
	PYTHONPATH=python python tools/build_wheel.py dist

.venv/build-tools: requirements-build.txt
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -r $<
	touch $@

.venv/runtimes: requirements-demo.txt .venv/build-tools
	.venv/bin/pip install --quiet -r $<
	touch $@

.venv/requirements: requirements-dev.txt requirements-ocr.txt .venv/runtimes
	.venv/bin/pip install --quiet -r $<
	.venv/bin/pip install --quiet --no-deps --ignore-requires-python -r requirements-ocr.txt
	touch $@

.venv/installed: .venv/build-tools $(INPUTS)
	.venv/bin/pip install --quiet --no-build-isolation --no-deps -Cbuild-dir=build/wheel \
	  -Cbuild.targets=oneop -Ccmake.define.ONEOP_TESTS=ON -Ccmake.define.ONEOP_HEADERS="$(HEADERS)" .
	touch $@

test: test-cpp test-python

test-cpp: install
	cmake --build build/wheel
	ctest --test-dir build/wheel --output-on-failure --parallel 2

test-python: install
	pytest --quiet --numprocesses auto --dist loadgroup

# These two builds also run the CUDA kernels in the simulator.
test-sanitizers: .venv/build-tools
	$(TESTS) -B build/asan -DONEOP_TEST_OPTIMIZATION=-O1 \
	  -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all"
	cmake --build build/asan
	ctest --test-dir build/asan --output-on-failure --parallel 2
	$(TESTS) -B build/tsan -DONEOP_TEST_OPTIMIZATION=-O0 \
	  -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS=-fsanitize=thread
	cmake --build build/tsan
	ONEOP_ISA=baseline setarch -R build/tsan/tests/cpp/oneop_tests --gtest_filter='Threads.*:Cuda.*'

test-processors: test-no-avx test-aarch64

test-no-avx: install
	cmake --build build/wheel
	qemu-x86_64 -cpu qemu64 build/wheel/tests/cpp/oneop_tests --gtest_brief=1

test-aarch64: .venv/build-tools
	$(TESTS) -B build/aarch64 -DONEOP_TEST_OPTIMIZATION=-O1 -DONEOP_GTEST_SOURCE=/usr/src/googletest/googletest \
	  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
	cmake --build build/aarch64
	qemu-aarch64 -L /usr/aarch64-linux-gnu build/aarch64/tests/cpp/oneop_tests --gtest_brief=1 --gtest_filter='-Cuda.*'

test-large: install
	pytest -m large

test-install: install
	pytest -m install

test-compat: install
	python tools/test_compat.py $$RUNTIMES

headers: .venv/build-tools
	cmake -DONEOP_HEADERS="$(HEADERS)" -P cmake/headers.cmake

test-gpu:
	$(PYTHON) tools/test_gpu.py $$STAGES $${LOGS:+--logs="$$LOGS"} $${PATIENCE:+--patience="$$PATIENCE"}

fuzz: .venv/build-tools
	$(TESTS) -B build/fuzz -DONEOP_FUZZ=ON -DONEOP_TEST_OPTIMIZATION=-O1 -DCMAKE_CXX_COMPILER=clang++ \
	  -DCMAKE_CXX_FLAGS="-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
	cmake --build build/fuzz
	cd build/fuzz && for target in arguments plugin_fields sampling warp; do mkdir -p corpus/$$target && \
	  tests/cpp/fuzz_$$target -max_total_time=$(FUZZ_SECONDS) -timeout=20 -verbosity=0 -print_funcs=0 \
	    -print_final_stats=1 corpus/$$target || exit 1; done

lint: install
	python tools/lint.py

format: .venv/requirements
	python tools/lint.py --fix

docs: install
	python tools/write_reference.py
	mkdocs build --strict --quiet

bench: install
	python benchmarks/run.py "$$ONLY"
