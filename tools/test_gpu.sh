#!/usr/bin/env bash
# Builds for this machine's GPU, tests there and benchmarks. Uses the PyTorch, nvcc and CMake that are
# present, and no network: run `make headers` elsewhere first, and bring build/headers along.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
site=$PWD/build/gpu/site

command -v nvcc >/dev/null || { echo "test-gpu: nvcc is not on the PATH" >&2; exit 1; }
architecture=$($python -c "
import sys, torch
if not torch.cuda.is_available():
    sys.exit('test-gpu: PyTorch sees no GPU')
print('%d%d-real' % torch.cuda.get_device_capability())")
cmake -S . -B build/gpu -DCMAKE_BUILD_TYPE=Release -DONEOP_HEADERS="${HEADERS:-$PWD/build/headers}" \
  -DONEOP_CUDA_ARCHITECTURES="$architecture" --log-level=WARNING
cmake --build build/gpu --parallel "$(nproc)"
cmake --install build/gpu --prefix "$site/oneop" >/dev/null
cp -r python/oneop "$site"
export PYTHONPATH=$site ONEOP_CUDA_ARCHITECTURES=$architecture

status=0
$python -m unittest discover --start-directory tests/gpu --verbose || status=1
if $python -c "import pytest, numpy" 2>/dev/null; then
  $python -m pytest --quiet -k cuda tests/python/test_{warp_values,warp_gradients,elementwise,crops}.py || status=1
else
  echo "skipped the sweeps in tests/python: needs pytest and NumPy"
fi
if command -v compute-sanitizer >/dev/null; then
  for tool in memcheck racecheck; do
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $tool --error-exitcode 1 \
      --kernel-name kns=oneop $python tests/gpu/test_gpu.py Kernels.test_against_the_cpu || status=1
  done
else
  echo "skipped the sanitizers: needs compute-sanitizer"
fi
$python benchmarks/gpu.py || status=1
exit $status
