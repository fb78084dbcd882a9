// Shape inference when a model loads: the shape rule, evaluated on named dimensions.
//
// ONNX Runtime discards errors from here, so on any doubt this sets nothing and the kernel reports.
#include <algorithm>
#include <atomic>
#include <deque>

#include "host.h"

namespace oneop::hosts::onnxruntime {
namespace {

// A symbolic extent is a name. ONNX Runtime takes equal names for equal extents, so an expression
// is named by its own text, and an anonymous extent gets a name never used before.
class Names : OneopAlgebra {
 public:
  Names() : OneopAlgebra{combine} {}

  OneopExtent named(std::string name) const {
    static std::atomic<uint64_t> anonymous{0};
    if (name.empty() || name.size() > 200) name = text(library().name, "_extent_", anonymous++);
    names_.push_back(std::move(name));
    return {static_cast<int64_t>(names_.size()) - 1, this};
  }

  const char* name(const OneopExtent& extent) const {
    return extent.algebra == nullptr ? "" : names_[static_cast<size_t>(extent.value)].c_str();
  }

 private:
  static int32_t combine(const OneopAlgebra* base, int32_t operation, const OneopExtent* a,
                         const OneopExtent* b, const char* /*violation*/, OneopExtent* result) {
    static constexpr const char* kFunctions[] = {"add",     "sub", "mul", "floordiv",
                                                 "ceildiv", "min", "max", "broadcast"};
    if (operation > ONEOP_BROADCAST) return 0;  // the kernel checks requirements
    const auto& self = *static_cast<const Names*>(base);
    const auto spell = [&](const OneopExtent* extent) {
      return extent->algebra == nullptr ? text(extent->value) : self.name(*extent);
    };
    if (operation == ONEOP_BROADCAST &&
        (a->algebra == nullptr || b->algebra == nullptr || spell(a) == spell(b))) {
      *result = a->algebra == nullptr ? *a : *b;
    } else {
      *result = self.named(text(kFunctions[operation], "(", spell(a), ",", spell(b), ")"));
    }
    return 0;
  }

  mutable std::deque<std::string> names_;
};

template <class T>
std::vector<T> read_items(const OrtApi& api, const OrtOpAttr* attribute, OrtOpAttrType type) {
  T probe{};
  size_t bytes = 0;
  worked(api, api.ReadOpAttr(attribute, type, &probe, sizeof probe, &bytes));  // gives the size
  std::vector<T> items(bytes / sizeof(T) + 1);  // some releases add a NUL to a string
  succeed(api, api.ReadOpAttr(attribute, type, items.data(), items.size() * sizeof(T), &bytes));
  items.resize(bytes / sizeof(T));
  return items;
}

Value read_attribute(const OrtApi& api, const OrtShapeInferContext* context,
                     const OneopAttributeInfo& declared) {
  Value value;
  const OrtOpAttr* attribute = nullptr;
  if (!worked(api, api.ShapeInferContext_GetAttribute(context, declared.name, &attribute)))
    return value;
  value.kind = static_cast<OneopKind>(declared.kind);
  if (value.kind == ONEOP_STRING) {
    const std::vector<char> letters = read_items<char>(api, attribute, ORT_OP_ATTR_STRING);
    value.text.assign(letters.begin(), std::find(letters.begin(), letters.end(), '\0'));
  } else if (value.kind == ONEOP_FLOAT || value.kind == ONEOP_FLOATS) {
    value.floats = read_items<float>(
        api, attribute, value.kind == ONEOP_FLOAT ? ORT_OP_ATTR_FLOAT : ORT_OP_ATTR_FLOATS);
  } else {
    const OrtOpAttrType type = value.kind == ONEOP_INTS ? ORT_OP_ATTR_INTS : ORT_OP_ATTR_INT;
    for (const int64_t item : read_items<int64_t>(api, attribute, type))
      value.ints.push_back({item, nullptr});
  }
  return value;
}

OneopShape read_input(const OrtApi& api, const OrtShapeInferContext* context, size_t index,
                      const Names& names) {
  OrtTensorTypeAndShapeInfo* info = nullptr;  // the context owns it
  succeed(api, api.ShapeInferContext_GetInputTypeShape(context, index, &info));
  ONNXTensorElementDataType dtype{};
  size_t rank = 0;
  succeed(api, api.GetTensorElementType(info, &dtype));
  succeed(api, api.GetDimensionsCount(info, &rank));
  if (rank > ONEOP_MAX_RANK) throw std::invalid_argument("too many axes");
  int64_t extents[ONEOP_MAX_RANK] = {};
  const char* labels[ONEOP_MAX_RANK] = {};
  succeed(api, api.GetDimensions(info, extents, rank));
  succeed(api, api.GetSymbolicDimensions(info, labels, rank));
  OneopShape shape{dtype, static_cast<int32_t>(rank), {}, -1, 0};
  for (size_t axis = 0; axis < rank; ++axis) {
    shape.extents[axis] = extents[axis] >= 0
                              ? OneopExtent{extents[axis], nullptr}
                              : names.named(labels[axis] == nullptr ? "" : labels[axis]);
  }
  return shape;
}

void write_output(const OrtApi& api, const OrtShapeInferContext* context, size_t index,
                  const OneopShape& shape, const Names& names) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  succeed(api, api.CreateTensorTypeAndShapeInfo(&info));
  const Owned<OrtTensorTypeAndShapeInfo> owned(info, api.ReleaseTensorTypeAndShapeInfo);
  int64_t extents[ONEOP_MAX_RANK] = {};
  const char* labels[ONEOP_MAX_RANK] = {};
  for (int axis = 0; axis < shape.rank; ++axis) {
    extents[axis] = shape.extents[axis].algebra == nullptr ? shape.extents[axis].value : -1;
    labels[axis] = names.name(shape.extents[axis]);
  }
  succeed(api, api.SetTensorElementType(info, static_cast<ONNXTensorElementDataType>(shape.dtype)));
  succeed(api, api.SetDimensions(info, extents, shape.rank));
  succeed(api, api.SetSymbolicDimensions(info, labels, shape.rank));
  succeed(api, api.ShapeInferContext_SetOutputTypeShape(context, index, info));
}

// An input of unknown rank is reported with rank 0, and an output's dtype cannot be set without a
// shape. So try every rank for those inputs, and keep the outputs' ranks if all tries agree.
std::vector<OneopShape> search_ranks(const OneopSignature& op, const Attributes& attributes,
                                     const Names& names, std::vector<OneopShape> inputs) {
  std::vector<OneopShape*> unknown;
  int tries = 1;
  for (OneopShape& input : inputs) {
    if (input.rank != 0) continue;
    if (unknown.size() == 4) return {};
    unknown.push_back(&input);
    tries *= ONEOP_MAX_RANK + 1;
    for (OneopExtent& extent : input.extents) extent = names.named("");
  }
  std::vector<OneopShape> agreed;
  std::vector<OneopShape> outputs(op.output_count);
  for (int attempt = 0; attempt < tries; ++attempt) {
    int digits = attempt;
    for (OneopShape* input : unknown) {
      input->rank = digits % (ONEOP_MAX_RANK + 1);
      digits /= ONEOP_MAX_RANK + 1;
    }
    TableCall call(op, attributes);
    call.input_shapes = inputs.data();
    call.output_shapes = outputs.data();
    if (library().infer(&call) != ONEOP_OK) continue;
    const auto same_rank = [](const OneopShape& a, const OneopShape& b) {
      return a.rank == b.rank;
    };
    if (!std::equal(agreed.begin(), agreed.end(), outputs.begin(), same_rank)) return {};
    agreed = outputs;
  }
  for (OneopShape& output : agreed) {
    for (OneopExtent& extent : output.extents) extent = names.named("");
  }
  return agreed;
}

// For a run-time attribute: unknown extents, or else any value, to find the outputs' dtypes with.
Value placeholder(const OneopAttributeInfo& declared, const OneopShape& input, const Names& names) {
  const bool symbolic = (declared.flags & ONEOP_SYMBOLIC) != 0;
  if (!symbolic && (declared.flags & ONEOP_REQUIRED) == 0) return {};
  int64_t count =
      declared.kind == ONEOP_INTS || declared.kind == ONEOP_FLOATS ? declared.length : 1;
  if (count < 0 && input.rank == 1 && input.extents[0].algebra == nullptr) {
    count = input.extents[0].value;
  }
  if (count < 0 || count > 64) throw std::invalid_argument("a list of unknown length");
  Value value{static_cast<OneopKind>(declared.kind), {}, {}, {}};
  for (int64_t i = 0; i < count; ++i) {
    if (value.kind == ONEOP_FLOAT || value.kind == ONEOP_FLOATS) {
      value.floats.push_back(1);
    } else {
      value.ints.push_back(symbolic ? names.named("") : OneopExtent{1, nullptr});
    }
  }
  return value;
}

void infer(const OrtApi& api, const OneopSignature& op, const OrtShapeInferContext* context) {
  std::vector<Value> values;
  values.reserve(static_cast<size_t>(op.attribute_count));
  for (int i = 0; i < op.attribute_count; ++i)
    values.push_back(read_attribute(api, context, *op.attributes[i]));

  const Names names;
  size_t given = 0;
  succeed(api, api.ShapeInferContext_GetInputCount(context, &given));
  OneopAttributeInfo list{};
  list.name = kRunTimeAttributes;
  list.kind = ONEOP_STRING;
  const std::vector<int> run_time =
      run_time_attributes(op, read_attribute(api, context, list).text);
  const int tensors = tensor_inputs(op, given, run_time.size());
  std::vector<OneopShape> inputs(op.input_count, shape_of(absent_tensor()));
  for (int i = 0; i < tensors; ++i) inputs[i] = read_input(api, context, i, names);
  std::vector<int> unknown;
  for (size_t i = 0; i < run_time.size(); ++i) {
    const OneopAttributeInfo& declared = *op.attributes[run_time[i]];
    values[run_time[i]] =
        placeholder(declared, read_input(api, context, tensors + i, names), names);
    if ((declared.flags & ONEOP_SYMBOLIC) == 0) unknown.push_back(run_time[i]);
  }
  const bool guessed = !unknown.empty();
  if (guessed && !has_chosen_dtype(op)) return;
  const Attributes attributes(first_accepted(op, std::move(values), unknown));

  std::vector<OneopShape> outputs;
  if (std::all_of(inputs.begin(), inputs.end(),
                  [](const OneopShape& shape) { return shape.rank != 0; })) {
    outputs = infer_shapes(op, attributes, inputs);
  } else if (has_chosen_dtype(op)) {
    outputs = search_ranks(op, attributes, names, inputs);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (int axis = 0; guessed && axis < outputs[i].rank; ++axis) {
      outputs[i].extents[axis] = names.named("");
    }
    write_output(api, context, i, outputs[i], names);
  }
}

}  // namespace

bool has_chosen_dtype(const OneopSignature& op) {
  return std::any_of(op.outputs, op.outputs + op.output_count,
                     [](const OneopPortInfo* port) { return port->typed_by >= 0; });
}

OrtStatus* infer_outputs(const OrtCustomOp* base, OrtShapeInferContext* context) {
  const CustomOp& own = custom(base);
  // Nobody else would free the status.
  worked(*own.api, guarded(*own.api, [&] { infer(*own.api, *own.op, context); }));
  return nullptr;
}

}  // namespace oneop::hosts::onnxruntime
