// What differs between the compilers that read an operator.
#pragma once

// math.h rounds by adding and subtracting a constant, and kernels tell NaN from a number.
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__
#error "oneop: -ffast-math, -Ofast and their parts give wrong results. Remove the flag."
#endif

// For a function that a loop must absorb in order to vectorise. GCC needs no telling, since its
// `flatten` (see cpu.h) reaches all the way down, and would stop at a function marked so.
#if defined(__clang__) && !defined(ONEOP_EMULATE_CUDA)
#define ONEOP_INLINE inline __attribute__((always_inline))
#else
#define ONEOP_INLINE inline
#endif

#define ONEOP_LIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 1) != 0)
#define ONEOP_UNLIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 0) != 0)

// ONEOP_FN marks a function that runs on both the CPU and the GPU.
#if defined(__CUDA_ARCH__)
#define ONEOP_FN __host__ __device__ __forceinline__
#elif defined(__CUDACC__)
#define ONEOP_FN __host__ __device__ ONEOP_INLINE
#else
#define ONEOP_FN ONEOP_INLINE
#endif

// ONEOP_FN for a function that is rarely called, to keep it out of a GPU kernel's main code.
#ifdef __CUDACC__
#define ONEOP_OUT_OF_LINE inline __host__ __device__ __noinline__
#else
#define ONEOP_OUT_OF_LINE inline
#endif

// The same, to keep it out of the CPU's loops as well. Unless it is cold, they keep their vectors
// in memory for its sake. A GPU inlines it, since a call spills registers.
#ifdef __CUDA_ARCH__
#define ONEOP_NEVER_INLINE ONEOP_FN
#elif defined(__CUDACC__)
#define ONEOP_NEVER_INLINE __host__ __device__ __noinline__ __attribute__((cold))
#else
#define ONEOP_NEVER_INLINE __attribute__((noinline, cold))
#endif

// For such a function that only reads, so that a call goes if nothing uses its result.
#define ONEOP_PURE __attribute__((pure))

// 1 where CUDA kernels are compiled: by nvcc, or by an ordinary compiler with
// ONEOP_EMULATE_CUDA defined, which simulates their threads on the CPU for sanitizers to watch.
#if defined(__CUDACC__) || defined(ONEOP_EMULATE_CUDA)
#define ONEOP_CUDA_KERNELS 1
#else
#define ONEOP_CUDA_KERNELS 0
#endif

// ONEOP_IN_REGISTERS stands before one member of a struct that is to live in them. GCC leaves a
// const variable in memory, unless some part of it is mutable.
#define ONEOP_IN_REGISTERS mutable

// ONEOP_UNROLL stands before a short loop of constant length, to keep its arrays in registers.
// ONEOP_INDEPENDENT stands before a loop whose iterations share no memory, so that it vectorises.
#if defined(__CUDA_ARCH__)
#define ONEOP_UNROLL _Pragma("unroll")
#define ONEOP_INDEPENDENT
#elif defined(__clang__)
// Clang warns about any request that it cannot meet, and does well enough unasked.
#define ONEOP_UNROLL
#define ONEOP_INDEPENDENT
#elif __GNUC__ < 8
#define ONEOP_UNROLL
#define ONEOP_INDEPENDENT _Pragma("GCC ivdep")
#else
#define ONEOP_UNROLL _Pragma("GCC unroll 16")
#define ONEOP_INDEPENDENT _Pragma("GCC ivdep")
#endif

// ONEOP_VECTOR stands before a loop so short that a compiler would unroll it before it could
// vectorise it. ONEOP_VECTORS is for one of 32 steps, which only Clang would.
#if defined(__CUDA_ARCH__) || (!defined(__clang__) && __GNUC__ < 8)
#define ONEOP_VECTOR
#define ONEOP_VECTORS
#elif defined(__clang__)
#define ONEOP_VECTOR _Pragma("clang loop unroll(disable)")
#define ONEOP_VECTORS _Pragma("clang loop unroll(disable) interleave_count(2)")
#else
#define ONEOP_VECTOR _Pragma("GCC unroll 1")
#define ONEOP_VECTORS
#endif

// ONEOP_ROLLED stands before a loop that nvcc would unroll at the cost of too many registers.
#ifdef __CUDA_ARCH__
#define ONEOP_ROLLED _Pragma("unroll 1")
#else
#define ONEOP_ROLLED
#endif
