// Runs one operator through the vendor-free part of an Ascend project: driver NAME < call > outputs
//
// The call is text: each attribute as its kind, count and items, then each input as its Ascend
// dtype, rank, extents and bytes, or -1 if absent. Each output is printed as a line of bytes.
#include <deque>
#include <iostream>

#include "src/hosts/ascend/bridge.h"

namespace ascend = oneop::hosts::ascend;

template <class T>
T next() {
  T value{};
  std::cin >> value;
  return value;
}

int main(int /*argc*/, char** argv) try {
  const OneopSignature& op = ascend::find_operator(argv[1]);
  std::vector<oneop::hosts::Value> values(op.attribute_count);
  for (auto& value : values) {
    value.kind = static_cast<OneopKind>(next<int>());
    for (int count = next<int>(); count > 0; --count) {
      if (value.kind == ONEOP_STRING) {
        value.text = next<std::string>();
      } else if (value.kind == ONEOP_FLOAT || value.kind == ONEOP_FLOATS) {
        value.floats.push_back(next<float>());
      } else {
        value.ints.push_back({next<int64_t>(), nullptr});
      }
    }
  }

  std::deque<std::vector<uint8_t>> memory;
  const auto allocate = [&](const ascend::Description& described) {
    OneopTensor tensor = oneop::hosts::make_tensor(nullptr, ascend::to_table(described.dtype),
                                                   static_cast<int64_t>(described.shape.size()),
                                                   described.shape.data());
    tensor.data = memory.emplace_back(oneop::hosts::byte_count(tensor)).data();
    return tensor;
  };
  std::vector<ascend::Description> descriptions(op.input_count);
  std::vector<OneopTensor> inputs;
  for (auto& described : descriptions) {
    const auto dtype = next<int32_t>();
    if (dtype < 0) {
      inputs.push_back(oneop::hosts::absent_tensor());
      continue;
    }
    described = {dtype, std::vector<int64_t>(next<size_t>()), true};
    for (int64_t& extent : described.shape) extent = next<int64_t>();
    inputs.push_back(allocate(described));
    for (uint8_t& byte : memory.back()) byte = static_cast<uint8_t>(next<int>());
  }
  std::vector<OneopTensor> outputs;
  for (const auto& described : ascend::infer(op, oneop::hosts::Attributes(values), descriptions))
    outputs.push_back(allocate(described));

  std::string error;
  if (ascend::run(argv[1], values, inputs, outputs, error) != 0) throw std::runtime_error(error);
  for (size_t i = memory.size() - outputs.size(); i < memory.size(); ++i) {
    for (const int byte : memory[i]) std::cout << byte << ' ';
    std::cout << '\n';
  }
} catch (const std::exception& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}
