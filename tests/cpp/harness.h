// Calls operators through the table, on arrays of exactly their own size so that a sanitizer sees
// any access beyond them.
#pragma once

#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "src/hosts/common/call.h"

namespace oneop::test {

using hosts::Value;
using Settings = std::vector<std::pair<std::string, Value>>;

inline Value integer(int64_t value) { return {ONEOP_INT, {{value, nullptr}}, {}, {}}; }
inline Value pair(int64_t a, int64_t b) {
  return {ONEOP_INTS, {{a, nullptr}, {b, nullptr}}, {}, {}};
}
inline Value floats(std::vector<float> values) { return {ONEOP_FLOATS, {}, std::move(values), {}}; }
inline Value word(const char* text) { return {ONEOP_STRING, {}, {}, text}; }

struct Array {
  std::shared_ptr<char[]> storage;
  OneopTensor view{};

  // `skip` elements go before the first, to misalign it. The bytes start as 0x7B, a large number.
  explicit Array(const OneopTensor& like, int skip = 0) : view(like) {
    const int64_t lead = int64_t{skip} * size_of(dtype());
    storage.reset(new char[lead + hosts::byte_count(like)]);
    view.data = storage.get() + lead;
    memset(view.data, 0x7B, hosts::byte_count(like));
  }
  Array(DType type, const std::vector<int64_t>& shape, int skip = 0)
      : Array(hosts::make_tensor(nullptr, static_cast<int32_t>(type),
                                 static_cast<int64_t>(shape.size()), shape.data()),
              skip) {}

  DType dtype() const { return static_cast<DType>(view.dtype); }
  int64_t count() const { return Tensor(view).count(); }
  // By position in memory.
  double operator[](int64_t i) const { return load<double>(view.data, dtype(), i); }
  void set(int64_t i, double value) const {
    AnyType::visit(dtype(), [&](auto zero) {
      using T = decltype(zero);
      static_cast<T*>(view.data)[i] = static_cast<T>(static_cast<Compute<T>>(value));
    });
  }
  bool same_bits(const Array& other) const {
    return memcmp(view.data, other.view.data, hosts::byte_count(view)) == 0;
  }
};

inline Array noise(DType dtype, const std::vector<int64_t>& shape, double low = 0, double high = 1,
                   int skip = 0) {
  static std::minstd_rand engine(1);
  Array array(dtype, shape, skip);
  std::uniform_real_distribution<double> uniform(low, high);
  for (int64_t i = 0, count = array.count(); i < count; ++i) array.set(i, uniform(engine));
  return array;
}

inline Array of(DType dtype, const std::vector<int64_t>& shape, const std::vector<double>& values) {
  Array array(dtype, shape);
  for (int64_t i = 0; i < array.count(); ++i) array.set(i, values[i % values.size()]);
  return array;
}

inline const OneopSignature& find(const std::string& name) {
  const OneopTable& table = hosts::library();
  for (int i = 0; i < table.operator_count; ++i) {
    if (name == table.operators[i]->name) return *table.operators[i];
  }
  throw std::logic_error("no operator " + name);
}

inline hosts::Attributes attributes_for(const OneopSignature& op, const Settings& settings) {
  std::vector<Value> values(op.attribute_count);
  for (const auto& [name, value] : settings) {
    for (int i = 0; i < op.attribute_count; ++i) {
      if (name == op.attributes[i]->name) values[i] = value;
    }
  }
  return hosts::Attributes(std::move(values));
}

inline OneopContext on(OneopDevice device, bool deterministic = false) {
  return {device, -1, deterministic ? 1 : 0, nullptr, nullptr, nullptr, nullptr};
}

inline std::vector<Array> run(const std::string& name, const std::vector<Array>& inputs,
                              const Settings& settings = {}, OneopContext context = on(ONEOP_CPU)) {
  const OneopSignature& op = find(name);
  const hosts::Attributes attributes = attributes_for(op, settings);
  hosts::Call call(op, attributes);
  for (size_t i = 0; i < static_cast<size_t>(op.input_count); ++i)
    call.inputs[i] = i < inputs.size() ? inputs[i].view : hosts::absent_tensor();
  call.infer();
  std::vector<Array> outputs;
  outputs.reserve(op.output_count);
  for (int i = 0; i < op.output_count; ++i)
    call.outputs[i] = outputs.emplace_back(call.outputs[i]).view;
  const Array workspace(DType::uint8, {call.workspace(context)});
  context.workspace = workspace.view.data;
  call.run(context);
  return outputs;
}

}  // namespace oneop::test
