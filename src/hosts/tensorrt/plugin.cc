// The IPluginV3 host: translates between NVIDIA's interfaces and Node.
//
// It calls nothing in libnvinfer, and ignores the logger finder, whose virtual table differs
// between TensorRT 10 and 11. So errors go to standard error.
#include <NvInferRuntime.h>

#include <algorithm>
#include <cstdio>

#include "node.h"

namespace oneop::hosts::tensorrt {
namespace {

namespace nv = nvinfer1;

constexpr std::pair<nv::DataType, DType> kVendorDtypes[] = {
    {nv::DataType::kFLOAT, DType::float32},  {nv::DataType::kHALF, DType::float16},
    {nv::DataType::kBF16, DType::bfloat16},  {nv::DataType::kINT32, DType::int32},
    {nv::DataType::kINT64, DType::int64},    {nv::DataType::kINT8, DType::int8},
    {nv::DataType::kUINT8, DType::uint8},    {nv::DataType::kBOOL, DType::boolean},
    {nv::DataType::kFP8, DType::float8_e4m3}};

int32_t to_table(nv::DataType type) {
  for (const auto& [theirs, ours] : kVendorDtypes) {
    if (theirs == type) return static_cast<int32_t>(ours);
  }
  return 0;
}

nv::DataType from_table(int32_t dtype) {
  const auto matches = [&](const auto& pair) { return static_cast<int32_t>(pair.second) == dtype; };
  // Node vouches that there is one.
  return std::find_if(std::begin(kVendorDtypes), std::end(kVendorDtypes), matches)->first;
}

Field::Type field_type(nv::PluginFieldType type) {
  switch (type) {
    case nv::PluginFieldType::kINT32: return Field::Type::int32;
    case nv::PluginFieldType::kINT64: return Field::Type::int64;
    case nv::PluginFieldType::kFLOAT32: return Field::Type::float32;
    case nv::PluginFieldType::kCHAR: return Field::Type::text;
    case nv::PluginFieldType::kUNKNOWN: return Field::Type::bytes;
    default: return Field::Type::other;
  }
}

// Runs fn, and gives TensorRT's status for it.
template <class Fn>
int32_t guarded(const Fn& fn) noexcept {
  try {
    fn();
    return 0;
  } catch (const std::exception& problem) {
    std::fprintf(stderr, "%s\n", problem.what());
    return -1;
  }
}

std::vector<OneopTensor> views(const nv::PluginTensorDesc* descriptors, int count,
                               const void* const* data = nullptr) {
  std::vector<OneopTensor> tensors(count);
  for (int i = 0; i < count; ++i) {
    const nv::PluginTensorDesc& descriptor = descriptors[i];
    tensors[i] = make_tensor(data == nullptr ? nullptr : data[i], to_table(descriptor.type),
                             descriptor.dims.nbDims, descriptor.dims.d);
  }
  return tensors;
}

std::vector<OneopTensor> largest(const nv::DynamicPluginTensorDesc* descriptors, int count) {
  std::vector<OneopTensor> tensors(count);
  for (int i = 0; i < count; ++i) {
    const nv::DynamicPluginTensorDesc& descriptor = descriptors[i];
    tensors[i] = make_tensor(nullptr, to_table(descriptor.desc.type), descriptor.max.nbDims,
                             descriptor.max.d);
  }
  return tensors;
}

// A symbolic extent is an IDimensionExpr. Requirements wait for onShapeChange.
class Expressions : OneopAlgebra {
 public:
  explicit Expressions(nv::IExprBuilder& builder) : OneopAlgebra{combine}, builder_(builder) {}

  OneopExtent wrap(const nv::IDimensionExpr* expression) const {
    if (expression->isConstant()) return {expression->getConstantValue(), nullptr};
    return {bit_cast<int64_t>(expression), this};
  }

  const nv::IDimensionExpr* unwrap(const OneopExtent& extent) const {
    return extent.algebra == nullptr ? builder_.constant(extent.value)
                                     : bit_cast<const nv::IDimensionExpr*>(extent.value);
  }

 private:
  static int32_t combine(const OneopAlgebra* base, int32_t operation, const OneopExtent* first,
                         const OneopExtent* second, const char* /*violation*/,
                         OneopExtent* result) {
    using Op = nv::DimensionOperation;
    static constexpr Op kOperations[] = {Op::kSUM,      Op::kSUB, Op::kPROD, Op::kFLOOR_DIV,
                                         Op::kCEIL_DIV, Op::kMIN, Op::kMAX};
    if (operation > ONEOP_BROADCAST) return 0;
    const auto& self = *static_cast<const Expressions*>(base);
    const auto apply = [&](Op op, const auto* x, const auto* y) {
      return self.builder_.operation(op, *x, *y);
    };
    const nv::IDimensionExpr* a = self.unwrap(*first);
    const nv::IDimensionExpr* b = self.unwrap(*second);
    if (operation == ONEOP_BROADCAST) {  // a + (a == 1) * (b - 1), which max() is not when b is 0
      const nv::IDimensionExpr* one = self.builder_.constant(1);
      *result = self.wrap(
          apply(Op::kSUM, a, apply(Op::kPROD, apply(Op::kEQUAL, a, one), apply(Op::kSUB, b, one))));
    } else {
      *result = self.wrap(apply(kOperations[operation], a, b));
    }
    return 0;
  }

  nv::IExprBuilder& builder_;
};

// From 10.3, an output can take the memory of an input.
#define ONEOP_TENSORRT_ALIASES (NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR >= 1003)
#if ONEOP_TENSORRT_ALIASES
using Build = nv::IPluginV3OneBuildV2;
#else
using Build = nv::IPluginV3OneBuild;
#endif

class Plugin : public nv::IPluginV3,
               public nv::IPluginV3OneCore,
               public Build,
               public nv::IPluginV3OneRuntime {
 public:
  explicit Plugin(const Node& node) : node_(node), state_(node.serialize()) {}

  nv::IPluginCapability* getCapabilityInterface(nv::PluginCapabilityType type) noexcept override {
    if (type == nv::PluginCapabilityType::kBUILD) return static_cast<nv::IPluginV3OneBuild*>(this);
    if (type == nv::PluginCapabilityType::kRUNTIME)
      return static_cast<nv::IPluginV3OneRuntime*>(this);
    return static_cast<nv::IPluginV3OneCore*>(this);
  }

  nv::IPluginV3* clone() noexcept override {
    nv::IPluginV3* copy = nullptr;
    guarded([&] { copy = new Plugin(node_); });
    return copy;
  }

  const char* getPluginName() const noexcept override { return node_.op().onnx_type; }
  const char* getPluginVersion() const noexcept override { return kPluginVersion; }
  const char* getPluginNamespace() const noexcept override { return oneop_table()->name; }
  int32_t getNbOutputs() const noexcept override { return node_.output_count(); }

#if ONEOP_TENSORRT_ALIASES
  int32_t getAliasedInput(int32_t output) noexcept override {
    return mutated_input(node_.op(), output);
  }
#endif

  int32_t configurePlugin(const nv::DynamicPluginTensorDesc* /*in*/, int32_t inputs,
                          const nv::DynamicPluginTensorDesc* /*out*/,
                          int32_t /*outputs*/) noexcept override {
    return guarded([&] { node_.set_input_count(inputs); });
  }

  int32_t getOutputDataTypes(nv::DataType* out, int32_t outputs, const nv::DataType* in,
                             int32_t inputs) const noexcept override {
    return guarded([&] {
      std::vector<int32_t> dtypes(inputs);
      std::transform(in, in + inputs, dtypes.begin(), to_table);
      dtypes = node_.output_dtypes(dtypes);
      for (int i = 0; i < outputs; ++i) out[i] = from_table(dtypes.at(i));
    });
  }

  int32_t getOutputShapes(const nv::DimsExprs* in, int32_t inputs,
                          const nv::DimsExprs* shape_inputs, int32_t shape_input_count,
                          nv::DimsExprs* out, int32_t outputs,
                          nv::IExprBuilder& builder) noexcept override {
    return guarded([&] {
      const Expressions algebra(builder);
      std::vector<OneopShape> shapes(inputs);
      for (int i = 0; i < inputs; ++i) {
        shapes[i].rank = in[i].nbDims;
        for (int axis = 0; axis < in[i].nbDims; ++axis)
          shapes[i].extents[axis] = algebra.wrap(in[i].d[axis]);
      }
      std::vector<OneopExtent> sizes;
      for (int i = 0; i < shape_input_count; ++i) {
        for (int k = 0; k < shape_inputs[i].nbDims; ++k) {
          sizes.push_back(algebra.wrap(shape_inputs[i].d[k]));
        }
      }
      shapes = node_.output_shapes(shapes, sizes);
      for (int i = 0; i < outputs; ++i) {
        out[i].nbDims = shapes.at(i).rank;
        for (int axis = 0; axis < out[i].nbDims; ++axis)
          out[i].d[axis] = algebra.unwrap(shapes[i].extents[axis]);
      }
    });
  }

  bool supportsFormatCombination(int32_t position, const nv::DynamicPluginTensorDesc* all,
                                 int32_t inputs, int32_t /*outputs*/) noexcept override {
    bool supported = false;
    guarded([&] {
      std::vector<int32_t> dtypes(position + 1);
      for (int i = 0; i <= position; ++i) dtypes[i] = to_table(all[i].desc.type);
      supported =
          all[position].desc.format == nv::TensorFormat::kLINEAR && node_.supports(dtypes, inputs);
    });
    return supported;
  }

  size_t getWorkspaceSize(const nv::DynamicPluginTensorDesc* in, int32_t inputs,
                          const nv::DynamicPluginTensorDesc* out,
                          int32_t outputs) const noexcept override {
    int64_t bytes = 0;
    guarded([&] { bytes = node_.workspace(largest(in, inputs), largest(out, outputs)); });
    return static_cast<size_t>(bytes);
  }

  int32_t onShapeChange(const nv::PluginTensorDesc* in, int32_t inputs,
                        const nv::PluginTensorDesc* out, int32_t outputs) noexcept override {
    return guarded([&] {
      node_.set_input_count(inputs);
      node_.check(views(in, inputs), views(out, outputs));
    });
  }

  int32_t enqueue(const nv::PluginTensorDesc* in, const nv::PluginTensorDesc* out,
                  const void* const* inputs, void* const* outputs, void* workspace,
                  cudaStream_t stream) noexcept override {
    return guarded([&] {
      node_.enqueue(views(in, node_.input_count(), inputs), views(out, getNbOutputs(), outputs),
                    workspace, stream);
    });
  }

  nv::IPluginV3* attachToContext(nv::IPluginResourceContext* /*context*/) noexcept override {
    return clone();
  }
  const nv::PluginFieldCollection* getFieldsToSerialize() noexcept override {
    stored_count_ = node_.input_count();
    return &collection_;
  }

 private:
  Node node_;
  std::string state_;
  int32_t stored_count_ = 0;
  nv::PluginField fields_[3] = {
      {kStateField, state_.data(), nv::PluginFieldType::kUNKNOWN,
       static_cast<int32_t>(state_.size())},
      {kInputCountField, &stored_count_, nv::PluginFieldType::kINT32, 1},
      {kRunTimeAttributes, node_.run_time_names().data(), nv::PluginFieldType::kCHAR,
       static_cast<int32_t>(node_.run_time_names().size())}};
  nv::PluginFieldCollection collection_{node_.run_time_names().empty() ? 2 : 3, fields_};
};

class Creator : public nv::IPluginCreatorV3One {
 public:
  explicit Creator(const OneopSignature& op) : op_(op) {
    for (int i = 0; i < op.attribute_count; ++i) {
      const int32_t kind = op.attributes[i]->kind;
      const bool floats = kind == ONEOP_FLOAT || kind == ONEOP_FLOATS;
      names_.emplace_back(op.attributes[i]->name, nullptr,
                          kind == ONEOP_STRING ? nv::PluginFieldType::kCHAR
                          : floats             ? nv::PluginFieldType::kFLOAT32
                                               : nv::PluginFieldType::kINT32);
    }
    const auto sizes = [](const auto* attribute) {
      return (attribute->flags & ONEOP_SYMBOLIC) != 0;
    };
    if (std::any_of(op.attributes, op.attributes + op.attribute_count, sizes)) {
      names_.emplace_back(kRunTimeAttributes, nullptr, nv::PluginFieldType::kCHAR);
    }
    collection_ = {static_cast<int32_t>(names_.size()), names_.data()};
  }

  nv::IPluginV3* createPlugin(const char* /*name*/, const nv::PluginFieldCollection* given,
                              nv::TensorRTPhase /*phase*/) noexcept override {
    nv::IPluginV3* plugin = nullptr;
    guarded([&] {
      std::vector<Field> fields;
      for (int i = 0; given != nullptr && i < given->nbFields; ++i) {
        const nv::PluginField& field = given->fields[i];
        fields.push_back({field.name, field_type(field.type), field.data, field.length});
      }
      plugin = new Plugin(Node(op_, fields));
    });
    return plugin;
  }

  const nv::PluginFieldCollection* getFieldNames() noexcept override { return &collection_; }
  const char* getPluginName() const noexcept override { return op_.onnx_type; }
  const char* getPluginVersion() const noexcept override { return kPluginVersion; }
  const char* getPluginNamespace() const noexcept override { return oneop_table()->name; }

 private:
  const OneopSignature& op_;
  std::vector<nv::PluginField> names_;
  nv::PluginFieldCollection collection_{};
};

// They live as long as the process, since TensorRT's registry may.
std::vector<nv::IPluginCreatorInterface*>* make_creators() {
  auto* creators = new std::vector<nv::IPluginCreatorInterface*>;
  guarded([&] {
    for (const OneopSignature* op : forward_operators()) {
      if ((op->devices >> ONEOP_CUDA & 1U) != 0) creators->push_back(new Creator(*op));
    }
  });
  return creators;
}

}  // namespace
}  // namespace oneop::hosts::tensorrt

// NOLINTBEGIN(readability-identifier-naming): TensorRT looks for these names.
extern "C" ONEOP_EXPORT nvinfer1::IPluginCreatorInterface* const* getCreators(int32_t& count) {
  static const auto* const creators = oneop::hosts::tensorrt::make_creators();
  count = static_cast<int32_t>(creators->size());
  return creators->data();
}

extern "C" ONEOP_EXPORT void setLoggerFinder(nvinfer1::ILoggerFinder* /*finder*/) {}
// NOLINTEND(readability-identifier-naming)
