// Runs an element-wise pass on the CPU: cuts it into pieces, and hands each over as dense arrays.
#include <oneop/detail/pass.h>
#include <oneop/error.h>

#include <algorithm>

#include "few.h"
#include "movers.h"

namespace oneop::detail {
namespace {

constexpr int64_t kTaskElements = 32768;
constexpr int kMostOperands = 128;
constexpr int kBufferBytes = kMostOperands * kGranule * 8;  // of stack, for all the operands
constexpr int kPiece = 2048;                                // elements in one buffer, at most
constexpr int64_t kLongRow = 1024;  // a piece stays within a row as long as this

bool is_row_major(const Layout& layout) {
  int64_t step = 1;
  for (int axis = layout.rank - 1; axis >= 0; step *= layout.shape[axis--]) {
    if (layout.strides[axis] != step) return false;
  }
  return true;
}

class Operand {
 public:
  Operand(const Tensor& tensor, DType seen, bool output, bool long_rows)
      : tensor_(tensor),
        move_((output ? core::storer : core::loader)(tensor.dtype, seen)),
        repeat_(core::loader(seen, seen)),
        size_(size_of(tensor.dtype)),
        seen_size_(size_of(seen)),
        converts_(tensor.dtype != seen),
        even_(long_rows || is_row_major(tensor)) {}

  bool wanted() const { return tensor_.data != nullptr; }
  // Whether the loop can work on the tensor's own memory.
  bool in_place() const { return wanted() && even_ && tensor_.stride(-1) == 1 && !converts_; }
  char* address(const Index& index) const {
    return static_cast<char*>(tensor_.data) + tensor_.offset(index) * size_;
  }

  // Loads an input's elements into the array, or stores an output's from it.
  void move(const Index& first, char* array, int64_t count) const {
    const int64_t stride = tensor_.stride(-1);
    if (even_) return move_(address(first), stride, array, count);
    for (Index index = first; count > 0;) {
      const int64_t run = min(count, tensor_.size(-1) - index[-1]);
      move_(address(index), stride, array, run);
      array += run * seen_size_;
      count -= run;
      tensor_.next_row(index);
    }
  }

  // Fills up the last granule with the last element, which is as safe to compute on as any.
  void pad(char* array, int count) const {
    char* end = array + count * seen_size_;
    repeat_(end - seen_size_, 0, end, kGranule - count);
  }

 private:
  const Tensor& tensor_;
  core::Mover move_, repeat_;
  int size_, seen_size_;
  bool converts_;
  bool even_;  // whether one stride leads through a whole piece
};

}  // namespace

bool Operands::align() const {
  const Tensor* lead =
      std::find_if(tensors, tensors + outputs, [](const Tensor& y) { return y.present(); });
  if (lead == tensors + outputs || lead->count() == 0) return false;
  if (count > kMostOperands) throw std::logic_error("map() takes at most 128 tensors");
  core::Few<Layout, kMostOperands> layouts;
  for (int k = 0; k < count; ++k) {
    const bool present = tensors[k].present();
    if (!present && k >= outputs) reject(tensors[k].name, "a tensor", "nothing");
    if (present) tensors[k].expect_broadcast(*lead, tensors[k].name, "axes");
    if (present && k < outputs && tensors[k].count() != lead->count()) {
      throw std::logic_error(text(tensors[k].name, " must have the shape of the other outputs"));
    }
    layouts.add(present ? tensors[k] : *lead);
    if (!present) {
      tensors[k].data = nullptr;
      tensors[k].dtype = lead->dtype;
    }
  }
  merge_axes(layouts.begin(), count);
  for (int k = 0; k < count; ++k) static_cast<Layout&>(tensors[k]) = layouts[k];
  return true;
}

void run_pass(const Context& context, const Operands& operands, DType seen, DenseLoop loop,
              const void* fn) {
  const int count = operands.count;
  const Layout& shape = operands.tensors[0];
  const bool long_rows = shape.size(-1) >= kLongRow;
  core::Few<Operand, kMostOperands> all;
  for (int k = 0; k < count; ++k) {
    all.add(operands.tensors[k], seen, k < operands.outputs, long_rows);
  }
  const int buffered = min(kPiece, kBufferBytes / (count * size_of(seen))) & -kGranule;
  const int pitch = buffered * size_of(seen);
  const bool direct = std::all_of(all.begin(), all.end(), [](auto& x) { return x.in_place(); });

  context.parallel_for(shape.count(), kTaskElements, [&](int64_t begin, int64_t end) {
    alignas(64) char buffers[kBufferBytes];
    void* arrays[kMostOperands];
    while (begin < end) {
      const Index index = shape.index(begin, shape.rank);
      const int64_t room = long_rows ? min(end - begin, shape.size(-1) - index[-1]) : end - begin;
      const bool tail = room < kGranule;
      const int n = static_cast<int>(tail ? room : min(room, direct ? room : buffered) & -kGranule);
      for (int k = 0; k < count; ++k) {
        char* buffer = buffers + k * pitch;
        const bool own = all[k].in_place() && !tail;
        arrays[k] = own ? all[k].address(index) : buffer;
        if (own || k < operands.outputs) continue;
        all[k].move(index, buffer, n);
        if (tail) all[k].pad(buffer, n);
      }
      loop(fn, arrays, tail ? kGranule : n);
      for (int k = 0; k < operands.outputs; ++k) {
        char* buffer = buffers + k * pitch;
        if (all[k].wanted() && arrays[k] == buffer) all[k].move(index, buffer, n);
      }
      begin += n;
    }
  });
}

}  // namespace oneop::detail
