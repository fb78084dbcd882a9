// Version 1 of the table, for programs written against it, made from version 2.
#include <oneop/table.h>

#include <deque>
#include <vector>

namespace oneop {
namespace {

OneopCall call_of(const OneopOperator* op, const OneopValue* attributes, OneopError* error) {
  OneopCall call{};
  call.size = sizeof call;
  call.op = static_cast<const OneopSignature*>(op->definition);
  call.attribute_count = op->attribute_count;
  call.input_count = op->input_count;
  call.output_count = op->output_count;
  call.attributes = attributes;
  call.error = error;
  return call;
}

int32_t old_status(int32_t status) { return status > ONEOP_FAILURE ? ONEOP_FAILURE : status; }

int32_t check(const OneopOperator* op, const OneopValue* attributes, OneopError* error) {
  OneopCall call = call_of(op, attributes, error);
  return old_status(oneop_table()->check(&call));
}

int32_t infer(const OneopOperator* op, const OneopValue* attributes, const OneopShape* inputs,
              OneopShape* outputs, OneopError* error) {
  OneopCall call = call_of(op, attributes, error);
  call.input_shapes = inputs, call.output_shapes = outputs;
  return old_status(oneop_table()->infer(&call));
}

int32_t workspace(const OneopOperator* op, const OneopValue* attributes, const OneopTensor* inputs,
                  const OneopTensor* outputs, const OneopContext* context, int64_t* bytes,
                  OneopError* error) {
  OneopCall call = call_of(op, attributes, error);
  call.inputs = inputs, call.outputs = outputs, call.context = *context;
  const int32_t status = oneop_table()->workspace(&call);
  *bytes = call.workspace_bytes;
  return old_status(status);
}

int32_t run(const OneopOperator* op, const OneopValue* attributes, const OneopTensor* inputs,
            const OneopTensor* outputs, const OneopContext* context, OneopError* error) {
  OneopCall call = call_of(op, attributes, error);
  call.inputs = inputs, call.outputs = outputs, call.context = *context;
  return old_status(oneop_table()->run(&call));
}

std::vector<OneopPort> old_ports(const OneopPortInfo* const* ports, int32_t count) {
  std::vector<OneopPort> old(static_cast<size_t>(count));
  for (size_t i = 0; i < old.size(); ++i) {
    const OneopPortInfo& port = *ports[i];
    old[i] = {port.name,     port.variable, port.dtypes, port.flags,
              port.autocast, port.typed_by, port.fill};
  }
  return old;
}

// One operator, with the storage behind it.
struct OldOperator {
  std::vector<OneopPort> inputs, outputs;
  std::vector<OneopAttribute> attributes;
  OneopOperator raw;

  explicit OldOperator(const OneopSignature& op)
      : inputs(old_ports(op.inputs, op.input_count)),
        outputs(old_ports(op.outputs, op.output_count)) {
    for (int i = 0; i < op.attribute_count; ++i) {
      const OneopAttributeInfo& info = *op.attributes[i];
      attributes.push_back(
          {info.name, info.kind, info.flags, info.length, info.choices, info.fallback});
    }
    raw = {op.name,
           op.onnx_type,
           op.doc,
           op.backward_of,
           op.devices,
           op.nondeterministic,
           op.input_count,
           op.output_count,
           op.attribute_count,
           inputs.data(),
           outputs.data(),
           attributes.data(),
           &op};
  }
};

struct OldTable {
  std::deque<OldOperator> storage;
  std::vector<const OneopOperator*> operators;
  OneopLibrary raw;

  explicit OldTable(const OneopTable& table) {
    for (int i = 0; i < table.operator_count; ++i) {
      operators.push_back(&storage.emplace_back(*table.operators[i]).raw);
    }
    raw = {ONEOP_TABLE_VERSION,
           table.version,
           table.name,
           table.toolkit_version,
           table.instruction_set,
           table.error,
           table.references,
           table.operator_count,
           operators.data(),
           check,
           infer,
           workspace,
           run};
  }
};

}  // namespace
}  // namespace oneop

const OneopLibrary* oneop_library() {
  static const auto* const table = new oneop::OldTable(*oneop_table());  // never destroyed
  return &table->raw;
}
