// The gallery's and the built-in kernels that name their axes, forward and backward, on any small
// shapes and any bits as data. Each must refuse the call or stay within its tensors.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>

#include "../harness.h"

namespace oneop::test {
namespace {

using detail::Definition;

constexpr int64_t kMostElements = 20000;  // in one tensor

const Definition& definition_of(const OneopSignature& op) {
  return *static_cast<const Definition*>(op.definition);
}

std::vector<const OneopSignature*> with_named_axes() {
  std::vector<const OneopSignature*> found;
  for (const OneopSignature* op : hosts::forward_operators()) {
    if (definition_of(*op).inputs[0].shape.text != nullptr) found.push_back(op);
  }
  return found;
}

Settings draw_settings(const OneopSignature& op, FuzzedDataProvider& data) {
  Settings settings;
  for (int i = 0; i < op.attribute_count; ++i) {
    const OneopAttributeInfo& attribute = *op.attributes[i];
    if (attribute.kind == ONEOP_INT) {
      settings.emplace_back(attribute.name, integer(data.ConsumeIntegralInRange(-2, 5)));
    } else if (attribute.kind == ONEOP_FLOAT) {
      const float number = data.PickValueInArray({0.5F, 0.0F, 1.0F, -3.0F, 1e30F, NAN});
      settings.emplace_back(attribute.name, Value{ONEOP_FLOAT, {}, {number}, {}});
    }
  }
  return settings;
}

// Small numbers, which make indices that land, and then a few elements of any bits.
Array draw_array(DType dtype, const std::vector<int64_t>& shape, FuzzedDataProvider& data) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  if (count > kMostElements) throw std::invalid_argument("too large");
  const Array array(dtype, shape, data.ConsumeIntegralInRange(0, 1));
  std::minstd_rand engine(data.ConsumeIntegral<uint8_t>() + 1);
  const double most = data.PickValueInArray({1, 4, 40});
  std::uniform_real_distribution<double> uniform(data.ConsumeBool() ? 0 : -most / 4, most);
  for (int64_t i = 0; i < count; ++i) array.set(i, uniform(engine));
  for (int odd = data.ConsumeIntegralInRange(0, 4); odd > 0 && count > 0; --odd) {
    const int64_t place = data.ConsumeIntegralInRange<int64_t>(0, count - 1);
    data.ConsumeData(static_cast<char*>(array.view.data) + place * size_of(dtype), size_of(dtype));
  }
  return array;
}

std::vector<Array> draw_inputs(const Definition& op, FuzzedDataProvider& data) {
  const auto draw_extent = [&] { return data.PickValueInArray({1, 2, 3, 0, 5, 17, 33, 70}); };
  std::vector<int64_t> extents(op.axis_names.size());
  std::generate(extents.begin(), extents.end(), draw_extent);
  const int64_t leading = draw_extent();
  const DType type = op.types[data.ConsumeIntegralInRange<size_t>(0, op.types.size() - 1)];
  std::vector<Array> inputs;
  for (const detail::Port& port : op.inputs) {
    std::vector<int64_t> shape(port.shape.leading ? 1 : 0, leading);
    for (const detail::AxisPattern& axis : port.shape.axes) {
      shape.push_back(axis.any ? draw_extent() : axis.factor);
      for (const int name : axis.names) shape.back() *= extents[name];
    }
    const auto other = static_cast<DType>(31 - __builtin_clz(port.dtypes));
    inputs.push_back(draw_array(holds(port.dtypes, type) ? type : other, shape, data));
  }
  return inputs;
}

void run_backward(const OneopSignature& op, const std::vector<Array>& inputs,
                  const std::vector<Array>& outputs, Settings settings, FuzzedDataProvider& data) {
  std::vector<Array> wired;
  for (int i = 0; i < op.input_count; ++i) {
    const OneopPortInfo& port = *op.inputs[i];
    // An output serves as its own gradient.
    wired.push_back((port.wiring == ONEOP_FORWARD_INPUT ? inputs : outputs)[port.wired_to]);
  }
  settings.emplace_back("wanted", integer(data.ConsumeIntegral<uint8_t>() ^ 0xFF));
  run(op.name, wired, settings);
}

void fuzz(FuzzedDataProvider data) {
  static const std::vector<const OneopSignature*> kOperators = with_named_axes();
  const OneopSignature& op =
      *kOperators[data.ConsumeIntegralInRange<size_t>(0, kOperators.size() - 1)];
  const Settings settings = draw_settings(op, data);
  std::vector<Array> inputs, outputs;
  try {
    inputs = draw_inputs(definition_of(op), data);
    outputs = run(op.name, inputs, settings);
  } catch (const std::invalid_argument&) {
    return;
  }
  const OneopTable& table = hosts::library();
  for (int i = 0; i < table.operator_count; ++i) {
    const OneopSignature& other = *table.operators[i];
    if (other.backward_of != nullptr && std::string(other.backward_of) == op.name) {
      run_backward(other, inputs, outputs, settings, data);
    }
  }
}

}  // namespace
}  // namespace oneop::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  oneop::test::fuzz({data, size});
  return 0;
}
