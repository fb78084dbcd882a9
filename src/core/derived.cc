// The backward operator of a differentiable() one: its signature, and the sums for broadcast
// inputs.
#include <oneop/detail/elements.h>

#include <algorithm>
#include <numeric>

#include "core.h"

namespace oneop::detail {
namespace {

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

}  // namespace

BroadcastGradients::BroadcastGradients(const Context& context, const Tensor* tensors, int outputs,
                                       int inputs)
    : workspace_(context), targets_(tensors + outputs + inputs, tensors + outputs + 2 * inputs) {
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

void* BroadcastGradients::reserve(int64_t count, DType dtype) {
  return workspace_.take<char>({count, size_of(dtype)}).data;
}

void BroadcastGradients::plan_sums(const Tensor& shares, const Tensor& gradient) {
  if (shares.count() == 0) {
    sums_.push_back({shares.data, gradient.data, shares.dtype, gradient.dtype, 1, 0,
                     gradient.count(), gradient.count()});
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
      sums_.push_back(
          {from, to, from_type, to_type, outer, rows * inner, left * inner, left * inner});
      from = to, from_type = to_type, rows = left;
    }
  }
}

}  // namespace oneop::detail

namespace oneop::core {
namespace {

void infer_gradients(const Definition& self, const OneopValue* values, Shape* shapes) {
  const Definition& forward = *self.derived_from;
  const size_t inputs = forward.inputs.size(), outputs = forward.outputs.size();
  std::vector<Shape> own(shapes + outputs, shapes + outputs + inputs);
  own.resize(inputs + outputs);
  apply_shape_rule(forward, values, own.data());
  for (size_t i = 0; i < outputs; ++i) {
    shapes[i].require_like(own[inputs + i], "the shape of the output");
  }
  std::copy_n(shapes + outputs, inputs, shapes + outputs + inputs);
}

int64_t shares_workspace(const Definition& self, const OneopValue* /*values*/,
                         const Context& context, Tensor* tensors) {
  const Definition& forward = *self.derived_from;
  return detail::BroadcastGradients(context, tensors, static_cast<int>(forward.outputs.size()),
                                    static_cast<int>(forward.inputs.size()))
      .workspace_bytes();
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
  for (const Port& output : forward.outputs) {
    insist((output.flags & ONEOP_AUXILIARY) == 0, output.name,
           ": a derived gradient reads no output, so none can be auxiliary()");
    backward.inputs.push_back(gradient_of(output));
  }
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
