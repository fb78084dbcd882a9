// Copies between a tensor's elements and the dense arrays that the CPU's loops work on.
#pragma once

#include <oneop/context.h>
#include <oneop/view.h>

#include <memory>

namespace oneop::core {

// A task's own memory, uninitialised, which starts a cache line.
class Buffer {
 public:
  explicit Buffer(int64_t bytes) : lines_(bytes > 0 ? new Line[ceil_div(bytes, 64)] : nullptr) {}
  char* data() const { return reinterpret_cast<char*>(lines_.get()); }

 private:
  struct alignas(64) Line {
    char bytes[64];
  };
  std::unique_ptr<Line[]> lines_;
};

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
