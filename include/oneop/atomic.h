// Atomic updates that work on the CPU and the GPU.
#pragma once

#include <oneop/dtype.h>

namespace oneop {

// Adds to *target atomically. Floating-point sums made this way depend on the order of arrival, so
// an operator that makes them must declare itself nondeterministic.
template <class T>
ONEOP_FN void atomic_add(T* target, T value) {
  static_assert(sizeof(T) >= 4, "oneop: accumulate in a 32-bit or 64-bit type");
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, int64_t>) {
    atomicAdd(reinterpret_cast<unsigned long long*>(target), value);
  } else {
    atomicAdd(target, value);
  }
#else
  T seen;
  T sum;
  __atomic_load(target, &seen, __ATOMIC_RELAXED);
  do {
    sum = seen + value;
  } while (
      !__atomic_compare_exchange(target, &seen, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
#endif
}

// Raises *target to `value`, atomically, and returns what it held.
ONEOP_FN int64_t atomic_max(int64_t* target, int64_t value) {  // NOLINT(*-non-const-parameter)
#ifdef __CUDA_ARCH__
  return atomicMax(reinterpret_cast<long long*>(target), value);
#else
  int64_t seen = __atomic_load_n(target, __ATOMIC_RELAXED);
  while (seen < value && !__atomic_compare_exchange_n(target, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
  return seen;
#endif
}

namespace detail {

// Swaps *target for `value`. It orders the caller's other accesses, as a lock must.
ONEOP_FN int64_t atomic_swap(int64_t* target, int64_t value) {  // NOLINT(*-non-const-parameter)
#ifdef __CUDA_ARCH__
  __threadfence();
  const auto seen = atomicExch(reinterpret_cast<unsigned long long*>(target), value);
  __threadfence();
  return static_cast<int64_t>(seen);
#else
  return __atomic_exchange_n(target, value, __ATOMIC_ACQ_REL);
#endif
}

}  // namespace detail
}  // namespace oneop
