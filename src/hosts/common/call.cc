// One call of an operator through the table, as every host makes it.
#include "call.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>
#include <stdexcept>

#include "overlap.h"

namespace oneop::hosts {
namespace {

constexpr std::align_val_t kAligned{kCacheLine};

int stored_axes(const OneopTensor& tensor) { return std::min(tensor.rank, ONEOP_MAX_RANK); }

// Axes of extent 1 and repeated axes say nothing about memory order. Fake tensors in Python follow
// the same rule.
bool is_innermost(const OneopTensor& tensor, int axis) {
  const auto tells = [&](int i) { return tensor.shape[i] > 1 && tensor.strides[i] != 0; };
  bool passes_one = false;
  for (int later = axis + 1; later < tensor.rank; ++later) {
    if (!tells(later)) continue;
    if (std::abs(tensor.strides[later]) <= std::abs(tensor.strides[axis])) return false;
    passes_one = true;
  }
  return passes_one && tells(axis);
}

// Row-major, except that the axis `innermost`, if there is one, moves to the end.
void set_strides(OneopTensor& tensor, int innermost) {
  uint64_t stride = 1;  // unsigned, since the core has yet to refuse sizes that overflow
  const auto place = [&](int axis) {
    tensor.strides[axis] = static_cast<int64_t>(stride);
    stride *= static_cast<uint64_t>(std::max<int64_t>(tensor.shape[axis], 1));
  };
  if (innermost >= 0) place(innermost);
  for (int axis = stored_axes(tensor) - 1; axis >= 0; --axis) {
    if (axis != innermost) place(axis);
  }
}

int32_t stay_unknown(const OneopAlgebra* /*self*/, int32_t /*operation*/, const OneopExtent* /*a*/,
                     const OneopExtent* /*b*/, const char* /*violation*/, OneopExtent* result) {
  *result = unknown_extent();
  return 0;
}

bool is_mutated(const OneopSignature& op, int input) {
  return (op.inputs[input]->flags & ONEOP_MUTATED) != 0;
}

[[noreturn]] void refuse_mutated(const OneopSignature& op, int input, const std::string& expected) {
  throw std::invalid_argument(text(qualified_name(op), ": ", op.inputs[input]->name, ": expected ",
                                   expected, ", since it is changed in place"));
}

}  // namespace

std::string qualified_name(const OneopSignature& op) {
  return text(table_of(op).name, "::", op.name);
}

bool is_derivative(const OneopSignature& op) {
  return op.backward_of != nullptr ||
         (op.size > offsetof(OneopSignature, tangent_of) && op.tangent_of != nullptr);
}

std::vector<const char*> onnx_types(const OneopSignature& op) {
  const bool has_alias = op.size > offsetof(OneopSignature, onnx_alias) && *op.onnx_alias != '\0';
  return has_alias ? std::vector{op.onnx_type, op.onnx_alias} : std::vector{op.onnx_type};
}

TableCall::TableCall(const OneopSignature& called, const Attributes& values) : OneopCall{} {
  size = sizeof(OneopCall);
  op = &called;
  attribute_count = static_cast<int32_t>(values.values().size());
  input_count = called.input_count;
  output_count = called.output_count;
  attributes = values.raw();
  error = &failure;
}

void TableCall::make(int32_t (*function)(OneopCall*)) {
  const int32_t status = function(this);
  if (status == ONEOP_INVALID_ARGUMENT) throw std::invalid_argument(failure.message);
  if (status == ONEOP_OUT_OF_MEMORY) throw OutOfMemory(failure.message);
  if (status != ONEOP_OK) throw std::runtime_error(failure.message);
}

Attributes::Attributes(std::vector<Value> values) : values_(std::move(values)) {
  raw_.reserve(values_.size());
  for (const Value& value : values_) raw_.push_back(value.raw());
}

void Attributes::validate(const OneopSignature& op) const {
  TableCall(op, *this).make(table_of(op).check);
}

OneopTensor make_tensor(const void* data, int32_t dtype, int64_t rank, const int64_t* shape,
                        const int64_t* strides) {
  OneopTensor tensor{const_cast<void*>(data), dtype, static_cast<int32_t>(rank), {}, {}};
  std::copy_n(shape, stored_axes(tensor), tensor.shape);
  if (strides == nullptr) {
    set_strides(tensor, -1);
  } else {
    std::copy_n(strides, stored_axes(tensor), tensor.strides);
  }
  return tensor;
}

OneopTensor absent_tensor() { return {nullptr, 0, ONEOP_ABSENT, {}, {}}; }

OneopShape shape_of(const OneopTensor& tensor) {
  OneopShape shape{tensor.dtype, tensor.rank, {}, -1, 0};
  for (int axis = 0; axis < stored_axes(tensor); ++axis)
    shape.extents[axis].value = tensor.shape[axis];
  return shape;
}

bool is_row_major(const OneopTensor& tensor) {
  if (Tensor(tensor).count() == 0) return true;
  OneopTensor dense = tensor;
  set_strides(dense, -1);
  for (int axis = 0; axis < stored_axes(tensor); ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != dense.strides[axis]) return false;
  }
  return true;
}

int64_t byte_count(const OneopTensor& tensor) {
  return Tensor(tensor).count() * size_of(static_cast<DType>(tensor.dtype));
}

int32_t output_dtype(const OneopSignature& op, const OneopPortInfo& output,
                     const Attributes& attributes, const int32_t* inputs) {
  if (output.typed_by < 0) {
    const int input = binding_input(op, output);
    return input >= 0 ? output_dtype(output, inputs[input]) : __builtin_ctz(output.dtypes);
  }
  const OneopValue& given = attributes.raw()[output.typed_by];
  const OneopValue& value =
      given.kind == ONEOP_STRING ? given : op.attributes[output.typed_by]->fallback;
  for (int32_t dtype = 1; dtype < 32 && value.text != nullptr; ++dtype) {
    if (std::strcmp(name_of(static_cast<DType>(dtype)), value.text) == 0) return dtype;
  }
  return 0;
}

int32_t output_dtype(const OneopPortInfo& output, int32_t dtype) {
  const bool widens = (output.flags & ONEOP_WIDENED) != 0;
  return widens ? static_cast<int32_t>(widened(static_cast<DType>(dtype))) : dtype;
}

int mutated_input(const OneopSignature& op, int output) {
  int last = op.output_count - 1;
  for (int i = op.input_count - 1; i >= 0; --i) {
    if (is_mutated(op, i) && last-- == output) return i;
  }
  return -1;
}

int binding_input(const OneopSignature& op, const OneopPortInfo& port) {
  for (int i = 0; i < op.input_count; ++i) {
    const OneopPortInfo& input = *op.inputs[i];
    if (std::strcmp(input.variable, port.variable) == 0 && (input.flags & ONEOP_OPTIONAL) == 0)
      return i;
  }
  return -1;
}

OneopExtent unknown_extent() {
  static constexpr OneopAlgebra kAlgebra{stay_unknown};
  static std::atomic<int64_t> handles{0};  // two extents with one handle would count as equal
  return {++handles, &kAlgebra};
}

std::vector<OneopShape> infer_shapes(const OneopSignature& op, const Attributes& attributes,
                                     const std::vector<OneopShape>& inputs) {
  std::vector<OneopShape> outputs(op.output_count);
  TableCall call(op, attributes);
  call.input_shapes = inputs.data();
  call.output_shapes = outputs.data();
  call.make(table_of(op).infer);
  return outputs;
}

void Call::set_inputs(const std::vector<OneopTensor>& given) {
  if (given.size() > static_cast<size_t>(op.input_count)) {
    throw std::invalid_argument(
        text(qualified_name(op), ": expected ", op.input_count, " inputs, got ", given.size()));
  }
  std::fill(std::copy(given.begin(), given.end(), inputs), inputs + op.input_count,
            absent_tensor());
}

void Call::bind(const std::vector<OneopTensor>& given_inputs,
                const std::vector<OneopTensor>& given_outputs) {
  if (given_outputs.size() != static_cast<size_t>(op.output_count)) {
    throw std::invalid_argument(text(qualified_name(op), ": expected ", op.output_count,
                                     " outputs, got ", given_outputs.size()));
  }
  set_inputs(given_inputs);
  infer();
  for (int i = 0; i < op.output_count; ++i) adopt(i, given_outputs[i]);
}

void Call::infer() {
  OneopShape in[ONEOP_MAX_TENSORS];
  OneopShape out[ONEOP_MAX_TENSORS];
  std::transform(inputs, inputs + op.input_count, in, shape_of);
  TableCall call(op, attributes);
  call.input_shapes = in;
  call.output_shapes = out;
  call.make(table_of(op).infer);
  for (int i = 0; i < op.output_count; ++i) {
    const OneopShape& shape = out[i];
    OneopTensor& output = outputs[i] = {nullptr, shape.dtype, shape.rank, {}, {}};
    for (int axis = 0; axis < shape.rank; ++axis) output.shape[axis] = shape.extents[axis].value;
    const bool moves =
        shape.follows >= 0 && is_innermost(inputs[shape.follows], shape.channel_axis);
    set_strides(output, moves ? shape.channel_axis : -1);
  }
}

void Call::check_overlap() const {
  for (int i = 0; i < op.input_count; ++i) {
    if (!is_mutated(op, i)) continue;
    if (overlaps_itself(inputs[i])) refuse_mutated(op, i, "elements that share no memory");
    for (int earlier = 0; earlier < i; ++earlier) {
      if (is_mutated(op, earlier) && overlap(inputs[i], inputs[earlier])) {
        refuse_mutated(op, i, text("memory apart from ", op.inputs[earlier]->name, "'s"));
      }
    }
  }
}

void Call::check_mutated() const {
  check_overlap();
  for (int i = 0; i < op.input_count; ++i) {
    const bool dense = (op.inputs[i]->flags & ONEOP_CONTIGUOUS) != 0;
    if (is_mutated(op, i) && dense && !is_row_major(inputs[i])) {
      refuse_mutated(op, i, "a contiguous tensor");
    }
  }
}

bool Call::would_overwrite(int input) const {
  bool overwritten = false;
  for (int i = 0; i < op.input_count; ++i) {
    if (!is_mutated(op, i)) continue;
    if (i == input) return false;
    overwritten = overwritten || overlap(inputs[i], inputs[input]);
  }
  return overwritten;
}

void Call::adopt(int index, const OneopTensor& given) {
  OneopTensor& output = outputs[index];
  if (given.dtype != output.dtype || given.rank != output.rank ||
      !std::equal(output.shape, output.shape + output.rank, given.shape)) {
    const auto spell = [&](const OneopTensor& tensor) {
      return text(name_of(static_cast<DType>(tensor.dtype)), " ",
                  Shape(shape_of(tensor), op.outputs[index]->name, -1));
    };
    throw std::invalid_argument(text(qualified_name(op), ": ", op.outputs[index]->name,
                                     ": expected ", spell(output), ", but the model declares ",
                                     spell(given)));
  }
  output.data = given.data;
}

int64_t Call::workspace(const OneopContext& context) const {
  TableCall call(op, attributes);
  call.inputs = inputs;
  call.outputs = outputs;
  call.context = context;
  call.make(table_of(op).workspace);
  return call.workspace_bytes;
}

HeapWorkspace::HeapWorkspace(const Call& call, OneopContext& context) {
  const int64_t bytes = call.workspace(context);
  if (bytes == 0) return;
  context.workspace = operator new(static_cast<size_t>(bytes), kAligned, std::nothrow);
  if (context.workspace == nullptr) {
    throw OutOfMemory(
        text(qualified_name(call.op), ": no memory for a workspace of ", bytes, " bytes"));
  }
  memory_.reset(context.workspace);
}

void HeapWorkspace::Free::operator()(void* memory) const { operator delete(memory, kAligned); }

void Call::run(const OneopContext& context) const {
  TableCall call(op, attributes);
  call.inputs = inputs;
  call.outputs = outputs;
  call.context = context;
  call.make(table_of(op).run);
}

}  // namespace oneop::hosts
