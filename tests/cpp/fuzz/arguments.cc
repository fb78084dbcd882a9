// Any attributes, fixed or read at run time, and any shapes are either refused with a message or
// give outputs of a sane size.
#include <fuzzer/FuzzedDataProvider.h>

#include "../harness.h"
#include "src/hosts/common/run_time.h"

namespace oneop::test {
namespace {

int64_t extent(FuzzedDataProvider& data) {
  return data.ConsumeIntegralInRange(0, 7) == 0 ? data.ConsumeIntegral<int64_t>()
                                                : data.ConsumeIntegralInRange(0, 6);
}

Value value_for(const OneopAttributeInfo& attribute, FuzzedDataProvider& data) {
  const int kinds[] = {ONEOP_NONE, attribute.kind, attribute.kind,
                       data.ConsumeIntegralInRange<int>(0, ONEOP_OTHER)};
  Value value{static_cast<OneopKind>(data.PickValueInArray(kinds)), {}, {}, {}};
  if (value.kind == ONEOP_STRING) value.text = data.ConsumeRandomLengthString(80);
  if (value.kind == ONEOP_NONE || value.kind == ONEOP_STRING || value.kind == ONEOP_OTHER)
    return value;
  for (int count = value.kind > ONEOP_STRING ? data.ConsumeIntegralInRange(0, 4) : 1; count > 0;
       --count) {
    if (value.kind == ONEOP_FLOAT || value.kind == ONEOP_FLOATS) {
      value.floats.push_back(bit_cast<float>(data.ConsumeIntegral<uint32_t>()));
    } else {
      value.ints.push_back({extent(data), nullptr});
    }
  }
  return value;
}

// Replaces some values with what a node's last inputs hold.
void read_at_run_time(const OneopSignature& op, std::vector<Value>& values,
                      FuzzedDataProvider& data) {
  std::string names = data.ConsumeBool() ? data.ConsumeRandomLengthString(8) : "";
  while (op.attribute_count > 0 && data.ConsumeBool()) {
    names += op.attributes[data.ConsumeIntegralInRange(0, op.attribute_count - 1)]->name;
    names += ',';
  }
  for (const int position : hosts::run_time_attributes(op, names)) {
    std::vector<int64_t> shape(data.ConsumeIntegralInRange(0, 2));
    for (int64_t& size : shape) size = data.ConsumeIntegralInRange(0, 4);
    const Array input(static_cast<DType>(data.ConsumeIntegralInRange(0, 31)), shape);
    data.ConsumeData(input.view.data, hosts::byte_count(input.view));
    for (int64_t i = 0; input.dtype() == dtype_of<bool> && i < input.count(); ++i)
      static_cast<uint8_t*>(input.view.data)[i] &= 1;  // any other byte is no bool
    values[position] = hosts::value_from(op, *op.attributes[position], input.view);
  }
}

void infer(const OneopSignature& op, FuzzedDataProvider& data) {
  std::vector<Value> values(op.attribute_count);
  for (int i = 0; i < op.attribute_count; ++i) values[i] = value_for(*op.attributes[i], data);
  read_at_run_time(op, values, data);
  const hosts::Attributes attributes(values);
  hosts::Call call(op, attributes);
  for (int i = 0; i < op.input_count; ++i) {
    int64_t shape[10];
    const int rank = data.ConsumeIntegralInRange(-1, 10);
    for (int axis = 0; axis < rank; ++axis) shape[axis] = extent(data);
    call.inputs[i] =
        rank < 0 ? hosts::absent_tensor()
                 : hosts::make_tensor(nullptr, data.ConsumeIntegralInRange(-1, 33), rank, shape);
  }
  call.infer();
  for (int i = 0; i < op.output_count; ++i) {
    if (hosts::byte_count(call.outputs[i]) < 0) __builtin_trap();
  }
}

void fuzz(FuzzedDataProvider data) {
  const OneopTable& table = hosts::library();
  const OneopSignature& op =
      *table.operators[data.ConsumeIntegralInRange(0, table.operator_count - 1)];
  try {
    infer(op, data);
  } catch (const std::invalid_argument& problem) {
    if (std::string(problem.what()).rfind(hosts::qualified_name(op), 0) != 0) __builtin_trap();
  }
}

}  // namespace
}  // namespace oneop::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  oneop::test::fuzz({data, size});
  return 0;
}
