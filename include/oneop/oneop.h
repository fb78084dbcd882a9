// All that an operator's author includes.
#pragma once

#include <oneop/context.h>
#include <oneop/cuda.h>
#include <oneop/derivatives.h>
#include <oneop/detail/adapter.h>
#include <oneop/detail/forward/operators.h>
#include <oneop/dtype.h>
#include <oneop/dual.h>
#include <oneop/error.h>
#include <oneop/extremes.h>
#include <oneop/lanes.h>
#include <oneop/loops.h>
#include <oneop/math.h>
#include <oneop/random.h>
#include <oneop/row.h>
#include <oneop/scan.h>
#include <oneop/scratch.h>
#include <oneop/shape.h>
#include <oneop/signature.h>
#include <oneop/sum.h>
#include <oneop/team.h>
#include <oneop/varying.h>
#include <oneop/view.h>
#include <oneop/workspace.h>

#define ONEOP_JOIN_EXPANDED(a, b) a##b
#define ONEOP_JOIN(a, b) ONEOP_JOIN_EXPANDED(a, b)

// A build with CUDA first preprocesses each source with ONEOP_PROBE, and gives those that register
// an operator to nvcc. It compiles the others with ONEOP_PROBED, so that a miss cannot be silent.
#if defined(ONEOP_PROBE)
#define ONEOP_ANNOUNCE _Pragma("GCC error \"this source registers an operator\"")
#elif defined(ONEOP_PROBED)
#define ONEOP_ANNOUNCE                                                                  \
  static_assert(false,                                                                  \
                "oneop: the build could not tell that nvcc must compile this. Name it " \
                "*.cu");
#else
#define ONEOP_ANNOUNCE
#endif

// Adds an operator to the library under a snake_case name. Use it at namespace scope.
#define ONEOP_REGISTER(name, ...)                                                          \
  ONEOP_ANNOUNCE                                                                           \
  static const ::oneop::detail::Registration ONEOP_JOIN(oneop_registration_, __COUNTER__)( \
      name, &::oneop::detail::Adapter<__VA_ARGS__>::define, &::oneop::detail::this_source)
