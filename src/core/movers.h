// Copies between a tensor's elements and the dense arrays that the CPU's loops work on.
#pragma once

#include <oneop/context.h>
#include <oneop/detail/buffer.h>
#include <oneop/view.h>

namespace oneop::core {

// `stride` is the tensor's, in elements.
using Mover = void (*)(void* tensor, int64_t stride, void* array, int64_t count);

// The array has the tensor's own dtype, or else float32 or float64. Those load from any dtype, and
// store to any floating one.
Mover loader(DType stored, DType seen);
Mover storer(DType stored, DType seen);

// transpose.cc: between tensors of one dtype and shape, whose axes lie in different orders.
void transpose(const Context& context, const Tensor& to, const Tensor& from);
// Lays a tensor out with `axis` innermost and `line` elements for each run of it. Returns the
// elements that it then spans.
int64_t move_innermost(Layout& layout, int axis, int64_t line);

}  // namespace oneop::core
