// Plays TensorRT's part: loads a library through getCreators, and takes WarpPerspective through the
// build and run-time phases, using NVIDIA's own interfaces. It needs no libnvinfer and no GPU.
#include <NvInferRuntime.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <string>

namespace nv = nvinfer1;

#define CHECK(claim) \
  ((claim) ? void() : (std::fprintf(stderr, "failed: %s\n", #claim), std::exit(1)))

namespace {

// An expression that hides whether it is constant, and knows its value for one set of inputs.
struct Expression : nv::IDimensionExpr, nv::apiv::VDimensionExpr {
  int64_t value;
  bool constant;

  Expression(int64_t number, bool known) : value(number), constant(known) { mImpl = this; }
  bool isConstant() const override { return constant; }
  int64_t getConstantValue() const override { return constant ? value : -1; }
  bool isSizeTensor() const override { return false; }
};

int64_t value_of(const nv::IDimensionExpr* expression) {
  return static_cast<const Expression*>(expression)->value;
}

struct Builder : nv::IExprBuilder, nv::apiv::VExprBuilder {
  std::deque<Expression> made;

  Builder() { mImpl = this; }
  const nv::IDimensionExpr* symbol(int64_t value) { return &made.emplace_back(value, false); }
  const nv::IDimensionExpr* constant(int64_t value) override {
    return &made.emplace_back(value, true);
  }
  const nv::IDimensionExpr* operation(nv::DimensionOperation op, const nv::IDimensionExpr& first,
                                      const nv::IDimensionExpr& second) override {
    const int64_t a = value_of(&first);
    const int64_t b = value_of(&second);
    if (op == nv::DimensionOperation::kSUM) return symbol(a + b);
    if (op == nv::DimensionOperation::kSUB) return symbol(a - b);
    if (op == nv::DimensionOperation::kPROD) return symbol(a * b);
    CHECK(op == nv::DimensionOperation::kEQUAL);
    return symbol(a == b ? 1 : 0);
  }
  const nv::IDimensionExpr* declareSizeTensor(int32_t /*output*/,
                                              const nv::IDimensionExpr& /*optimum*/,
                                              const nv::IDimensionExpr& /*bound*/) override {
    return nullptr;
  }
};

template <class Capability>
Capability& as(const std::unique_ptr<nv::IPluginV3>& plugin, nv::PluginCapabilityType type) {
  CHECK(plugin != nullptr);
  return *static_cast<Capability*>(plugin->getCapabilityInterface(type));
}

nv::IPluginCreatorV3One& find_creator(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  CHECK(library != nullptr);
  reinterpret_cast<void (*)(nv::ILoggerFinder*)>(dlsym(library, "setLoggerFinder"))(nullptr);
  int32_t count = 0;
  const auto* creators = reinterpret_cast<nv::IPluginCreatorInterface* const* (*)(int32_t&)>(
      dlsym(library, "getCreators"))(count);
  for (int32_t i = 0; i < count; ++i) {
    CHECK(std::string(creators[i]->getInterfaceInfo().kind) == "PLUGIN CREATOR_V3ONE");
    auto& creator = *static_cast<nv::IPluginCreatorV3One*>(creators[i]);
    if (std::string(creator.getPluginName()) == "WarpPerspective") return creator;
  }
  std::exit(1);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  nv::IPluginCreatorV3One& creator = find_creator(argv[1]);
  CHECK(creator.getFieldNames()->nbFields == 7);
  const int32_t size[] = {5, 7};
  const nv::PluginField fields[] = {{"size", size, nv::PluginFieldType::kINT32, 2},
                                    {"border", "wrap", nv::PluginFieldType::kCHAR, 5}};
  const nv::PluginFieldCollection collection{2, fields};
  std::unique_ptr<nv::IPluginV3> plugin(
      creator.createPlugin("node", &collection, nv::TensorRTPhase::kBUILD));
  plugin.reset(plugin->clone());
  const auto& core = as<nv::IPluginV3OneCore>(plugin, nv::PluginCapabilityType::kCORE);
  CHECK(std::string(core.getPluginNamespace()) + core.getPluginVersion() == "oneop1");

  auto& build = as<nv::IPluginV3OneBuild>(plugin, nv::PluginCapabilityType::kBUILD);
  const nv::DataType types[] = {nv::DataType::kHALF, nv::DataType::kFLOAT, nv::DataType::kHALF};
  nv::DataType type{};
  CHECK(build.getNbOutputs() == 1 && build.getOutputDataTypes(&type, 1, types, 2) == 0 &&
        type == types[2]);

  Builder builder;
  const nv::DimsExprs shapes[] = {
      {4, {builder.symbol(1), builder.constant(3), builder.symbol(8), builder.symbol(9)}},
      {3, {builder.symbol(4), builder.constant(3), builder.constant(3)}}};
  nv::DimsExprs shape{};
  CHECK(build.getOutputShapes(shapes, 2, nullptr, 0, &shape, 1, builder) == 0 && shape.nbDims == 4);
  CHECK(!shape.d[0]->isConstant() && value_of(shape.d[0]) == 4 &&
        shape.d[3]->getConstantValue() == 7);

  const nv::Dims dims[] = {{4, {1, 3, 8, 9}}, {3, {4, 3, 3}}, {4, {4, 3, 5, 7}}};
  nv::PluginTensorDesc tensors[3];
  nv::DynamicPluginTensorDesc dynamic[3];
  for (int i = 0; i < 3; ++i) {
    tensors[i] = {dims[i], types[i], nv::TensorFormat::kLINEAR, 1};
    dynamic[i] = {tensors[i], dims[i], dims[i], dims[i]};
    CHECK(build.supportsFormatCombination(i, dynamic, 2, 1));
  }
  CHECK(build.configurePlugin(dynamic, 2, dynamic + 2, 1) == 0 &&
        build.getWorkspaceSize(dynamic, 2, dynamic + 2, 1) == 0);
  dynamic[0].desc.format = nv::TensorFormat::kCHW2;
  CHECK(!build.supportsFormatCombination(0, dynamic, 2, 1));

  const auto* stored = as<nv::IPluginV3OneRuntime>(plugin, nv::PluginCapabilityType::kRUNTIME)
                           .getFieldsToSerialize();
  CHECK(stored->nbFields == 2 && *static_cast<const int32_t*>(stored->fields[1].data) == 2);
  plugin.reset(creator.createPlugin("node", stored, nv::TensorRTPhase::kRUNTIME));
  plugin.reset(as<nv::IPluginV3OneRuntime>(plugin, nv::PluginCapabilityType::kRUNTIME)
                   .attachToContext(nullptr));
  auto& runtime = as<nv::IPluginV3OneRuntime>(plugin, nv::PluginCapabilityType::kRUNTIME);
  CHECK(runtime.setTactic(0) == 0 && runtime.onShapeChange(tensors, 2, tensors + 2, 1) == 0);
  void* const nowhere[] = {nullptr, nullptr};
  CHECK(runtime.enqueue(tensors, tensors + 2, nowhere, nowhere, nullptr, nullptr) != 0);  // no GPU
  tensors[1].dims.d[2] = 4;
  CHECK(runtime.onShapeChange(tensors, 2, tensors + 2, 1) != 0);
  std::puts("the life cycle ran");
}
