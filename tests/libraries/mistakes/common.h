// What the planted mistakes share. Each file has a few operators, written once as a template. The
// one with the mistake `none` is right, and must pass.
#pragma once

#include <oneop/oneop.h>

#include <cmath>

using oneop::Compute;
using oneop::Context;
using oneop::In;
using oneop::Out;
using oneop::Shape;
using oneop::Signature;

using Floats = oneop::Types<float>;
using WithHalves = oneop::Types<float, oneop::Half, oneop::BFloat16>;

inline void require_vector(const Shape& x) { x.require(x.rank() == 1, "shape [N]"); }
inline void require_matrix(const Shape& x) { x.require(x.rank() == 2, "shape [R, N]"); }
