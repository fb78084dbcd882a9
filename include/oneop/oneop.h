// All that an operator's author includes.
#pragma once

#include <oneop/context.h>
#include <oneop/cuda.h>
#include <oneop/detail/adapter.h>
#include <oneop/dtype.h>
#include <oneop/error.h>
#include <oneop/loops.h>
#include <oneop/math.h>
#include <oneop/row.h>
#include <oneop/shape.h>
#include <oneop/signature.h>
#include <oneop/view.h>

#define ONEOP_JOIN_EXPANDED(a, b) a##b
#define ONEOP_JOIN(a, b) ONEOP_JOIN_EXPANDED(a, b)

// Adds an operator to the library under a snake_case name. Use it at namespace scope. In a build
// with CUDA, nvcc compiles the sources that contain it.
#define ONEOP_REGISTER(name, ...)                                                       \
  static const ::oneop::detail::Registration ONEOP_JOIN(oneop_registration_, __LINE__)( \
      name, &::oneop::detail::Adapter<__VA_ARGS__>::define)
