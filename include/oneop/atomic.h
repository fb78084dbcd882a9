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

// Raises *target to `value`, atomically.
ONEOP_FN void atomic_max(int64_t* target, int64_t value) {  // NOLINT(*-non-const-parameter)
#ifdef __CUDA_ARCH__
  atomicMax(reinterpret_cast<long long*>(target), value);
#else
  int64_t seen = __atomic_load_n(target, __ATOMIC_RELAXED);
  while (seen < value && !__atomic_compare_exchange_n(target, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
#endif
}

}  // namespace oneop
