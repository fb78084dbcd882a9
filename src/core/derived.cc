// The backward operator of a differentiable() one: its signature, and the sums for broadcast
// inputs.
#include <oneop/detail/elements.h>

#include <algorithm>
#include <numeric>

#include "core.h"
#include "movers.h"

namespace oneop::detail {
namespace {

constexpr int64_t kMostRows = 64;    // that one pass adds up, which keeps a long sum accurate
constexpr int64_t kLeastWidth = 64;  // of a pass, so that neighbours read neighbouring memory

// A dense layout of `shape`, whose axes lie in memory as those of `like` do where it has them.
Layout ordered_like(const Layout& shape, Layout like) {
  like.expand(shape);
  // The axes that `like` has keep their places among the others, and swap those among themselves.
  int places[ONEOP_MAX_RANK];
  int own[ONEOP_MAX_RANK];
  int order[ONEOP_MAX_RANK];
  int count = 0;
  std::iota(order, order + shape.rank, 0);
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (like.strides[axis] != 0 && shape.shape[axis] > 1)
      places[count] = own[count] = axis, ++count;
  }
  std::stable_sort(own, own + count,
                   [&](int a, int b) { return like.strides[a] > like.strides[b]; });
  for (int i = 0; i < count; ++i) order[places[i]] = own[i];
  Layout dense = shape;
  int64_t step = 1;
  for (int i = shape.rank - 1; i >= 0; step *= max<int64_t>(shape.shape[order[i--]], 1)) {
    dense.strides[order[i]] = step;
  }
  return dense;
}

template <class C>
void add_columns(const Context& context, const ColumnSums& sums) {
  constexpr int64_t kColumns = 512;
  const core::Mover load = core::loader(sums.from_type, dtype_of<C>);
  const core::Mover store = core::storer(sums.to_type, dtype_of<C>);
  const int64_t parts = ceil_div(sums.width, kColumns);
  const int64_t chunk = ceil_div(32768 * parts, max<int64_t>(sums.span, 1));
  const int from_size = size_of(sums.from_type);
  const int to_size = size_of(sums.to_type);
  context.parallel_for(sums.outer * parts, chunk, [&](int64_t begin, int64_t end) {
    vectorized([&] {
      alignas(64) C totals[kColumns];
      alignas(64) C row[kColumns];
      for (int64_t task = begin; task < end; ++task) {
        const int64_t outer = task / parts;
        const int64_t first = task % parts * kColumns;
        const int64_t columns = min(kColumns, sums.width - first);
        std::fill_n(totals, columns, C(0));
        for (int64_t at = first; at < sums.span; at += sums.width) {
          const int64_t count = min(columns, sums.span - at);
          char* from = static_cast<char*>(sums.from) + (outer * sums.span + at) * from_size;
          if (from_size != sizeof(C)) load(from, 1, row, count);
          const C* terms = from_size == sizeof(C) ? reinterpret_cast<const C*>(from) : row;
          for (int64_t i = 0; i < count; ++i) totals[i] += terms[i];
        }
        store(static_cast<char*>(sums.to) + (outer * sums.width + first) * to_size, 1, totals,
              columns);
      }
    });
  });
}

}  // namespace

Shares::Shares(const Context& context, const Tensor* tensors, int inputs)
    : workspace_(context), targets_(tensors + 1 + inputs, tensors + 1 + 2 * inputs) {
  const Tensor& upstream = tensors[0];
  for (Tensor& target : targets_) {
    const Tensor gradient = target;
    if (gradient.count() == 0 || !is_floating(gradient.dtype)) {
      target = Tensor();
    } else if (gradient.count() == upstream.count()) {
      target.expand(upstream);
    } else {
      static_cast<Layout&>(target) = ordered_like(upstream, gradient);
      target.data = reserve(upstream.count(), target.dtype);
      plan_sums(target, gradient);
    }
  }
}

void* Shares::reserve(int64_t count, DType dtype) {
  return workspace_.take<char>({count, size_of(dtype)}).data;
}

void Shares::plan_sums(const Tensor& shares, const Tensor& gradient) {
  if (shares.count() == 0) {
    sums_.push_back(
        {shares.data, gradient.data, shares.dtype, gradient.dtype, 1, 0, gradient.count()});
    return;
  }
  Layout merged[] = {shares, gradient};
  merge_axes(merged, 2);
  void* from = shares.data;
  DType from_type = shares.dtype;
  int64_t count = shares.count();
  int64_t inner = 1;
  for (int axis = merged[0].rank - 1; axis >= 0; --axis) {
    int64_t rows = merged[0].shape[axis];
    if (merged[1].strides[axis] != 0) {
      inner *= rows;
      continue;
    }
    const int64_t outer = count / (rows * inner);
    while (rows > 1) {
      const int64_t left =
          rows <= kMostRows ? 1 : max(ceil_div(rows, kMostRows), kLeastWidth / inner);
      count = outer * left * inner;
      const bool last = count == gradient.count();
      const DType to_type = last ? gradient.dtype : widened(from_type);
      void* to = last ? gradient.data : reserve(count, to_type);
      sums_.push_back({from, to, from_type, to_type, outer, rows * inner, left * inner});
      from = to, from_type = to_type, rows = left;
    }
  }
}

void add_columns_on_cpu(const Context& context, const ColumnSums& sums) {
  (sums.from_type == DType::float64 ? add_columns<double> : add_columns<float>)(context, sums);
}

}  // namespace oneop::detail

namespace oneop::core {
namespace {

void infer_gradients(const Definition& self, const OneopValue* values, Shape* shapes) {
  const Definition& forward = *self.derived_from;
  const size_t count = forward.inputs.size();
  std::vector<Shape> own(shapes + 1, shapes + 1 + count);
  Shape& y = own.emplace_back();
  if (forward.infer != nullptr) {
    forward.infer(forward, values, own.data());
  } else {
    y = broadcast_shape(own.data(), count);
  }
  for (size_t i = 0; i < count; ++i) {
    if (is_mutated(forward.inputs[i])) y = shapes[1 + i];
  }
  shapes[0].require_like(y, "the shape of the output");
  std::copy_n(shapes + 1, count, shapes + 1 + count);
}

int64_t shares_workspace(const Definition& self, const OneopValue* /*values*/,
                         const Context& context, const Tensor* tensors) {
  return detail::Shares(context, tensors, static_cast<int>(self.outputs.size())).workspace_bytes();
}

}  // namespace

void derive_backward(const Definition& forward, Definition& backward,
                     std::deque<std::string>& names) {
  const auto gradient_of = [&](Port port) {
    port.name = names.emplace_back(text("grad_", port.name)).c_str();
    if ((port.flags & ONEOP_WIDENED) != 0) port.variable = port.name;
    port.flags = 0, port.autocast = ONEOP_KEEP;
    return port;
  };
  backward.name = forward.name + "_backward";
  backward.onnx_type = forward.onnx_type + "Backward";
  backward.backward_of = forward.name.c_str();
  backward.derived_from = &forward;
  backward.types = forward.types;
  backward.converts = forward.converts;
  backward.devices = forward.devices;
  backward.source_devices = forward.source_devices;
  backward.inputs = {gradient_of(forward.outputs[0])};
  for (Port input : forward.inputs) {
    insist((input.flags & ONEOP_OPTIONAL) == 0, input.name, ": element() has no optional input");
    Port& gradient = backward.outputs.emplace_back(gradient_of(input));
    if ((input.dtypes & ~Floating::kMask) != 0) gradient.flags = ONEOP_FILLED;  // for integers
    input.flags = 0, input.autocast = ONEOP_KEEP;
    backward.inputs.push_back(input);
  }
  backward.attributes = forward.attributes;
  backward.appended = forward.appended;
  backward.check = forward.check;
  backward.infer = infer_gradients;
  backward.workspace = shares_workspace;
  backward.run = forward.run_derived;
  backward.fill = forward.fill;
}

}  // namespace oneop::core
