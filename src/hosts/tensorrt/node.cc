// All of a TensorRT plugin that needs none of NVIDIA's headers.
#include "node.h"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace oneop::hosts::tensorrt {
namespace {

constexpr uint32_t kMagic = 0x706F3121;
constexpr uint32_t kStateVersion = 1;

int position_of(const OneopSignature& op, std::string_view name) {
  for (int i = 0; i < op.attribute_count; ++i) {
    if (name == op.attributes[i]->name) return i;
  }
  return -1;
}

template <class T>
void write(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

class Reader {
 public:
  Reader(const OneopSignature& op, std::string_view bytes) : op_(op), rest_(bytes) {}

  bool done() const { return rest_.empty(); }
  [[noreturn]] void fail(const char* problem) const {
    throw std::invalid_argument(text(qualified_name(op_), ": the serialised plugin ", problem));
  }
  std::string_view take(size_t count) {
    if (count > rest_.size()) fail("is truncated");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  template <class T>
  T read() {
    T value;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  const OneopSignature& op_;
  std::string_view rest_;
};

std::vector<Value> deserialize(const OneopSignature& op, std::string_view bytes) {
  Reader reader(op, bytes);
  if (reader.read<uint32_t>() != kMagic) reader.fail("is damaged");
  if (reader.read<uint32_t>() != kStateVersion) reader.fail("comes from a later oneop");
  std::vector<Value> values(op.attribute_count);
  while (!reader.done()) {
    const int position = position_of(op, reader.take(reader.read<uint32_t>()));
    if (position < 0) reader.fail("has an attribute that this library lacks");
    const auto kind = reader.read<uint32_t>();
    const auto count = reader.read<uint32_t>();
    const bool scalar = kind < ONEOP_STRING;
    if (kind == ONEOP_NONE || kind >= ONEOP_OTHER || (scalar && count != 1))
      reader.fail("is damaged");
    Value& value = values[position] = {static_cast<OneopKind>(kind), {}, {}, {}};
    if (kind == ONEOP_STRING) value.text = reader.take(count);
    for (uint32_t i = 0; i < count && kind != ONEOP_STRING; ++i) {
      if (kind == ONEOP_FLOAT || kind == ONEOP_FLOATS) {
        value.floats.push_back(reader.read<float>());
      } else {
        value.ints.push_back({reader.read<int64_t>(), nullptr});
      }
    }
  }
  return values;
}

// A field does not tell a scalar from a list of one, so the declaration decides.
Value from_field(const OneopAttributeInfo& attribute, const Field& field) {
  const bool list =
      attribute.kind == ONEOP_INTS || attribute.kind == ONEOP_FLOATS || field.count != 1;
  if (field.count < 0 || (field.count > 0 && field.data == nullptr))
    return {ONEOP_OTHER, {}, {}, {}};
  Value value{list ? ONEOP_INTS : ONEOP_INT, {}, {}, {}};
  if (field.type == Field::Type::text) {
    const auto* letters = static_cast<const char*>(field.data);
    return {ONEOP_STRING,
            {},
            {},
            std::string(letters, std::find(letters, letters + field.count, '\0'))};
  }
  if (field.type == Field::Type::float32) {
    const auto* floats = static_cast<const float*>(field.data);
    return {list ? ONEOP_FLOATS : ONEOP_FLOAT, {}, {floats, floats + field.count}, {}};
  }
  if (field.type != Field::Type::int32 && field.type != Field::Type::int64)
    return {ONEOP_OTHER, {}, {}, {}};
  const DType dtype = field.type == Field::Type::int32 ? DType::int32 : DType::int64;
  for (int64_t i = 0; i < field.count; ++i)
    value.ints.push_back({load<int64_t>(field.data, dtype, i), nullptr});
  return value;
}

std::vector<Value> from_fields(const OneopSignature& op, const std::vector<Field>& fields) {
  std::vector<Value> values(op.attribute_count);
  for (const Field& field : fields) {
    if (field.name == nullptr) continue;
    if (std::strcmp(field.name, kStateField) == 0) {
      const bool whole = field.data != nullptr && field.count > 0;
      return deserialize(
          op, {static_cast<const char*>(field.data), whole ? static_cast<size_t>(field.count) : 0});
    }
    const int position = position_of(op, field.name);
    if (position >= 0) values[position] = from_field(*op.attributes[position], field);
  }
  return values;
}

// The number of extents in an attribute, or -1 for any.
int64_t size_count(const OneopAttributeInfo& attribute) {
  return attribute.kind == ONEOP_INT ? 1 : attribute.length;
}

OneopContext on_stream(void* workspace, void* stream) {
  return {ONEOP_CUDA, -1, 0, stream, workspace, nullptr, nullptr};
}

}  // namespace

bool is_plugin_dtype(int32_t dtype) {
  return Types<float, Half, BFloat16, Float8E4M3, int32_t, int64_t>::visit(
      static_cast<DType>(dtype), [](auto /*zero*/) {});
}

Node::Node(const OneopSignature& op, const std::vector<Field>& fields)
    : op_(op), attributes_(from_fields(op, fields)) {
  // An engine that stores no count is older than any appended input.
  while (input_count_ < op.input_count && op.inputs[input_count_]->position == input_count_)
    ++input_count_;
  for (const Field& field : fields) {
    if (field.name == nullptr) continue;
    if (std::strcmp(field.name, kRunTimeAttributes) == 0) {
      run_time_names_ = from_field({}, field).text;
    }
    if (std::strcmp(field.name, kInputCountField) != 0) continue;
    const bool whole =
        field.type == Field::Type::int32 && field.count == 1 && field.data != nullptr;
    set_input_count(whole ? *static_cast<const int32_t*>(field.data) : 0);
  }
  run_time_ = run_time_attributes(op, run_time_names_);
  if (run_time_.empty()) attributes_.validate(op);
  for (const int position : run_time_) {
    const OneopAttributeInfo& attribute = *op.attributes[position];
    if ((attribute.flags & ONEOP_SYMBOLIC) != 0 && size_count(attribute) >= 0) continue;
    throw std::invalid_argument(
        text(qualified_name(op), ": ", attribute.name,
             ": in TensorRT, only a fixed number of extents can be inputs"));
  }
}

Attributes Node::with_sizes(const std::vector<OneopExtent>& sizes) const {
  int64_t expected = 0;
  for (const int position : run_time_) expected += size_count(*op_.attributes[position]);
  if (static_cast<int64_t>(sizes.size()) != expected || expected >= ONEOP_MAX_RANK) {
    throw std::invalid_argument(text(qualified_name(op_), ": expected shape inputs with ", expected,
                                     " values, and fewer than 8, got ", sizes.size()));
  }
  std::vector<Value> values = attributes_.values();
  auto next = sizes.begin();
  for (const int position : run_time_) {
    const OneopAttributeInfo& attribute = *op_.attributes[position];
    values[position] = {
        static_cast<OneopKind>(attribute.kind), {next, next + size_count(attribute)}, {}, {}};
    next += size_count(attribute);
  }
  return Attributes(std::move(values));
}

Attributes Node::take_sizes(std::vector<OneopTensor>& outputs) const {
  std::vector<OneopExtent> sizes;
  if (!run_time_.empty() && !outputs.empty()) {
    const OneopShape carrier = shape_of(outputs.back());
    for (int axis = 1; axis < min(carrier.rank, ONEOP_MAX_RANK); ++axis) {
      sizes.push_back(carrier.extents[axis]);
    }
    outputs.pop_back();
  }
  return with_sizes(sizes);
}

void Node::set_input_count(int64_t count) {
  if (count < 1 || count > op_.input_count) {
    throw std::invalid_argument(
        text(qualified_name(op_), ": expected 1 to ", op_.input_count, " inputs, got ", count));
  }
  input_count_ = static_cast<int>(count);
}

std::string Node::serialize() const {
  std::string bytes;
  write(bytes, kMagic);
  write(bytes, kStateVersion);
  for (int i = 0; i < op_.attribute_count; ++i) {
    const Value& value = attributes_.values()[i];
    if (value.kind == ONEOP_NONE) continue;
    write(bytes, static_cast<uint32_t>(std::strlen(op_.attributes[i]->name)));
    bytes += op_.attributes[i]->name;
    write(bytes, static_cast<uint32_t>(value.kind));
    write(bytes, static_cast<uint32_t>(value.raw().count));
    bytes += value.text;
    for (const float item : value.floats) write(bytes, item);
    for (const OneopExtent& item : value.ints) write(bytes, item.value);
  }
  return bytes;
}

std::vector<int32_t> Node::output_dtypes(std::vector<int32_t> inputs) const {
  inputs.resize(op_.input_count);
  std::vector<int32_t> outputs(output_count(), static_cast<int32_t>(DType::float32));
  for (int i = 0; i < op_.output_count; ++i) {
    outputs[i] = output_dtype(op_, *op_.outputs[i], attributes_, inputs.data());
    if (!is_plugin_dtype(outputs[i])) {
      throw std::invalid_argument(text(qualified_name(op_), ": ", op_.outputs[i]->name,
                                       ": a TensorRT plugin cannot give ",
                                       name_of(static_cast<DType>(outputs[i]))));
    }
  }
  return outputs;
}

bool Node::supports(const std::vector<int32_t>& dtypes, int input_count) const {
  const int position = static_cast<int>(dtypes.size()) - 1;
  const int32_t dtype = dtypes.back();
  if (!is_plugin_dtype(dtype) || input_count > op_.input_count) return false;
  if (position >= input_count) {
    return dtype ==
           output_dtypes({dtypes.begin(), dtypes.begin() + input_count}).at(position - input_count);
  }
  const OneopPortInfo& port = *op_.inputs[position];
  for (int earlier = 0; earlier < position; ++earlier) {
    if (std::strcmp(op_.inputs[earlier]->variable, port.variable) == 0)
      return dtype == dtypes[earlier];
  }
  return (port.dtypes >> dtype & 1U) != 0;
}

std::vector<OneopShape> Node::output_shapes(std::vector<OneopShape> inputs,
                                            const std::vector<OneopExtent>& sizes) const {
  inputs.resize(op_.input_count, shape_of(absent_tensor()));
  for (int i = 0; i < op_.input_count; ++i) inputs[i].dtype = __builtin_ctz(op_.inputs[i]->dtypes);
  std::vector<OneopShape> outputs = infer_shapes(op_, with_sizes(sizes), inputs);
  if (run_time_.empty()) return outputs;
  OneopShape& carrier = outputs.emplace_back();
  carrier.rank = 1 + static_cast<int32_t>(sizes.size());
  std::copy(sizes.begin(), sizes.end(), carrier.extents + 1);
  return outputs;
}

void Node::check(const std::vector<OneopTensor>& inputs, std::vector<OneopTensor> outputs) const {
  const Attributes attributes = take_sizes(outputs);
  Call(op_, attributes).bind(inputs, outputs);
}

int64_t Node::workspace(const std::vector<OneopTensor>& inputs,
                        std::vector<OneopTensor> outputs) const {
  const Attributes attributes = take_sizes(outputs);
  if (!run_time_.empty()) attributes.validate(op_);
  Call call(op_, attributes);
  call.set_inputs(inputs);
  for (int i = 0; i < op_.output_count; ++i) call.outputs[i] = outputs.at(i);
  return call.workspace(on_stream(nullptr, nullptr));
}

void Node::enqueue(const std::vector<OneopTensor>& inputs, std::vector<OneopTensor> outputs,
                   void* workspace, void* stream) const {
  const Attributes attributes = take_sizes(outputs);
  Call call(op_, attributes);
  call.bind(inputs, outputs);
  call.run(on_stream(workspace, stream));
}

}  // namespace oneop::hosts::tensorrt
