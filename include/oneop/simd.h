// Highway, set up for the one instruction set that a *_simd.cc source is being compiled for.
//
// Include this after every other header, and put the code between HWY_BEFORE_NAMESPACE() and
// HWY_AFTER_NAMESPACE(), in a namespace that ends in ONEOP_SIMD. Only that code gets the wide
// instructions, since no -m flag is passed: inline functions from other headers stay at baseline.
#pragma once

// The build defines ONEOP_SIMD_LEVEL, which counts like oneop::InstructionSet.
#if ONEOP_SIMD_LEVEL == 2
#define ONEOP_SIMD avx512
#define HWY_BASELINE_TARGETS HWY_AVX3
#elif ONEOP_SIMD_LEVEL == 1
#define ONEOP_SIMD avx2
#define HWY_BASELINE_TARGETS HWY_AVX2
#else
#define ONEOP_SIMD baseline
#endif

// Highway's dispatcher and assertions need libhwy, which a library must not link to.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
#define HWY_IS_DEBUG_BUILD 0
#include <hwy/cache_control.h>
#include <hwy/highway.h>
