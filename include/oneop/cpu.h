// The instruction set chosen when the library loads, and plain loops compiled for each.
#pragma once

#include <oneop/config.h>

namespace oneop {

// The baseline is SSE2 on x86-64 and NEON on aarch64.
enum class InstructionSet { baseline, avx2, avx512 };

// The best that this processor has. The environment variable ONEOP_ISA can lower it.
InstructionSet instruction_set();
const char* name_of(InstructionSet set);

namespace detail {

// Whether the code being compiled has a fused multiply-add. An inline function cannot ask for the
// target of the function that it ends up in. So the functions below promise the compiler an answer
// from fused_target(), and elsewhere it has none.
#ifdef __x86_64__
__attribute__((const)) bool fused_target() noexcept;

ONEOP_INLINE bool fuses() {
  const bool promised = fused_target();
#ifdef __CUDACC__
  // nvcc replaces __builtin_constant_p with 0. This size too is known only if the answer is.
  const char byte[1] = {};
  return __builtin_object_size(byte + (promised ? 0 : 1), 2) == 1;
#else
  return __builtin_constant_p(promised) && promised;
#endif
}

#if defined(__clang__) && __clang_major__ >= 20
// Clang's `flatten` marks each call in its function, and recent releases never merge a marked
// call with one that is not. So the promise is made one function down.
ONEOP_INLINE void promise_fusion() {
  if (!fused_target()) __builtin_unreachable();
}
#define ONEOP_PROMISE_FUSION promise_fusion()
#else
#define ONEOP_PROMISE_FUSION \
  if (!fused_target()) __builtin_unreachable()
#endif
#else
constexpr bool fuses() { return true; }
#endif

// `flatten` inlines all that fn calls, so wide instructions stay inside these functions and never
// reach a copy of an inline function that the linker might share with baseline code.
template <class Fn>
__attribute__((flatten)) void with_baseline(const Fn& fn) {
  fn();
}

#ifdef __x86_64__
#define ONEOP_AVX2 "avx2,fma,f16c,bmi,bmi2"
#define ONEOP_AVX512 "avx512f,avx512vl,avx512dq,avx512bw,fma,f16c,bmi,bmi2"

template <class Fn>
__attribute__((flatten, target(ONEOP_AVX2))) void with_avx2(const Fn& fn) {
  ONEOP_PROMISE_FUSION;
  fn();
}

template <class Fn>
__attribute__((flatten, target(ONEOP_AVX512))) void with_avx512(const Fn& fn) {
  ONEOP_PROMISE_FUSION;
  fn();
}
#endif

}  // namespace detail

// Calls a copy of fn() that the compiler has vectorised for the chosen instruction set.
template <class Fn>
void vectorized(const Fn& fn) {
#ifdef ONEOP_PLAIN_LOOPS
  fn();
#elif defined(__x86_64__) && defined(ONEOP_EXPLAIN)
  // oneop bench reads this build, and never runs it.
  detail::with_avx2(fn);
#else
#ifdef __x86_64__
  if (instruction_set() == InstructionSet::avx512) return detail::with_avx512(fn);
  if (instruction_set() == InstructionSet::avx2) return detail::with_avx2(fn);
#endif
  detail::with_baseline(fn);
#endif
}

}  // namespace oneop

// For hand-vectorised code. A source named *_simd.cc is compiled once for each instruction set,
// with ONEOP_SIMD naming a namespace for it (see simd.h). ONEOP_DECLARE_SIMD declares a function in
// all those namespaces, and ONEOP_CHOOSE_SIMD picks the one for this processor. Some parts of an
// Ascend project leave those sources out and define ONEOP_NO_SIMD: test it and use plain code.
#ifdef __x86_64__
#define ONEOP_DECLARE_SIMD(...) \
  namespace baseline {          \
  __VA_ARGS__;                  \
  }                             \
  namespace avx2 {              \
  __VA_ARGS__;                  \
  }                             \
  namespace avx512 {            \
  __VA_ARGS__;                  \
  }
#define ONEOP_CHOOSE_SIMD(name)                                                 \
  (::oneop::instruction_set() == ::oneop::InstructionSet::avx512 ? avx512::name \
   : ::oneop::instruction_set() == ::oneop::InstructionSet::avx2 ? avx2::name   \
                                                                 : baseline::name)
#else
#define ONEOP_DECLARE_SIMD(...) \
  namespace baseline {          \
  __VA_ARGS__;                  \
  }
#define ONEOP_CHOOSE_SIMD(name) (baseline::name)
#endif
