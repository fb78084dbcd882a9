// Prepares the outputs and runs the kernel.
#include <algorithm>

#include "core.h"
#include "few.h"

namespace oneop::core {
namespace {

// The inputs, then the outputs. Unwanted gradients appear to the kernel as absent, and a mutated
// input as its output.
struct Tensors : Few<Tensor, 2 * ONEOP_MAX_TENSORS> {
  Tensors(const Definition& definition, const OneopValue* values, const OneopTensor* inputs,
          const OneopTensor* outputs) {
    for (size_t i = 0; i < definition.inputs.size(); ++i) {
      const Port& port = definition.inputs[i];
      add(is_mutated(port) ? outputs[output_for(definition, i)] : inputs[i]).name = port.name;
    }
    for (size_t i = 0; i < definition.outputs.size(); ++i) {
      (wanted(definition, values, i) ? add(outputs[i]) : add()).name = definition.outputs[i].name;
    }
  }
};

detail::Fill fill_for(const Tensor& tensor, double value) {
  detail::Fill fill{tensor.data, tensor.count(), size_of(tensor.dtype), 0};
  AnyType::visit(tensor.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto element = static_cast<T>(static_cast<Compute<T>>(value));
    std::memcpy(&fill.pattern, &element, sizeof element);  // little-endian
  });
  return fill;
}

int32_t one_by_one(void* /*pool*/, int64_t count, void (*task)(void*, int64_t), void* data) {
  for (int64_t i = 0; i < count; ++i) task(data, i);
  return 0;
}

}  // namespace

int64_t workspace(const Definition& definition, const OneopValue* values, const OneopTensor* inputs,
                  const OneopTensor* outputs, const OneopContext& context) {
  if (definition.workspace == nullptr) return 0;
  OneopContext threaded = context;  // the host may lend its threads only for the run
  if (threaded.parallel_for == nullptr) threaded.parallel_for = one_by_one;
  Tensors tensors(definition, values, inputs, outputs);
  const int64_t bytes =
      definition.workspace(definition, values, Context(threaded), tensors.begin());
  if (bytes < 0) reject("workspace", "a size that fits in 63 bits", bytes);
  return bytes;
}

void run(const Definition& definition, const OneopValue* values, const OneopTensor* inputs,
         const OneopTensor* outputs, const OneopContext& raw) {
  const Context context(raw);
  const uint32_t device = context.on_cuda() ? 1U << ONEOP_CUDA : 1U << ONEOP_CPU;
  if ((definition.devices & device) == 0) {
    throw std::runtime_error(text("there is no ", context.on_cuda() ? "CUDA" : "CPU", " kernel"));
  }
  if (context.deterministic() && (definition.nondeterministic & device) != 0) {
    throw std::runtime_error("deterministic algorithms were asked for, and this kernel is not one");
  }

  Tensors tensors(definition, values, inputs, outputs);
  for (size_t i = 0; i < definition.inputs.size(); ++i) {
    if (tensors[i].data != inputs[i].data) definition.copy(context, tensors[i], Tensor(inputs[i]));
  }
  bool anything = false;
  for (size_t i = 0; i < definition.outputs.size(); ++i) {
    const Tensor& output = tensors[definition.inputs.size() + i];
    if (output.count() == 0) continue;
    anything = true;
    const Port& port = definition.outputs[i];
    if ((port.flags & ONEOP_FILLED) != 0) definition.fill(context, fill_for(output, port.fill));
  }
  if (anything) definition.run(definition, values, context, tensors.begin());
  if (!context.on_cuda()) check_counts(definition, &tensors[definition.inputs.size()]);
}

}  // namespace oneop::core
