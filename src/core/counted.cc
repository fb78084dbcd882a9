// Checks the outputs whose size depends on the data, and their counts.
#include "core.h"

namespace oneop::core {

void resolve_counts(Definition& definition) {
  for (Port& output : definition.outputs) {
    if (output.count_name == nullptr) continue;
    insist(definition.backward_of == nullptr, output.name,
           ": a gradient has the shape of its input, so it cannot be counted_by()");
    output.counted_by = position_of(definition.outputs, output.count_name);
    Port* count = output.counted_by < 0 ? nullptr : &definition.outputs[output.counted_by];
    insist(count != nullptr && count->dtypes == int64.dtypes && count->count_name == nullptr &&
               !is_mutated(*count),
           output.name, ": counted_by() must name another output, which is an int64");
    insist(((output.flags | count->flags) & ONEOP_AUXILIARY) == 0, output.name,
           ": neither a counted output nor its count can be auxiliary()");
    count->flags |= ONEOP_FILLED;  // an `at` over an empty axis is never called
  }
}

void check_counted_shapes(const Definition& definition, const OneopShape* outputs) {
  for (size_t i = 0; i < definition.outputs.size(); ++i) {
    const Port& port = definition.outputs[i];
    if (port.counted_by < 0) continue;
    insist(outputs[i].rank > 0 && outputs[port.counted_by].rank == 0, port.name,
           ": a counted output needs an axis, and its count must have none: shape(\"\")");
  }
}

void check_counts(const Definition& definition, const Tensor* outputs) {
  for (size_t i = 0; i < definition.outputs.size(); ++i) {
    const Port& port = definition.outputs[i];
    if (port.counted_by < 0) continue;
    const auto count = outputs[port.counted_by].get<int64_t>(), bound = outputs[i].size(0);
    insist(count >= 0 && count <= bound, "the kernel set ", port.count_name, " to ", count,
           ", but ", port.name, " has room for 0 to ", bound);
  }
}

}  // namespace oneop::core
