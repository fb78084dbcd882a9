// ONNX Runtime's entry point: one custom domain, named after the library.
#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "host.h"

namespace oneop::hosts::onnxruntime {
namespace {

// Ours, and those that are matched only to be refused by name: string, uint32 and uint64.
constexpr uint32_t kEveryDtype = AnyType::kMask | 1U << 8 | 1U << 12 | 1U << 13;

OrtCustomOp callbacks(const OneopSignature& op) {
  OrtCustomOp it{};
  it.version = kApiVersion;
  it.GetName = [](const OrtCustomOp* self) { return custom(self).op->onnx_type; };
  it.GetExecutionProviderType = [](const OrtCustomOp* self) {
    return custom(self).device == ONEOP_CUDA ? "CUDAExecutionProvider" : "CPUExecutionProvider";
  };
  it.GetInputTypeCount = [](const OrtCustomOp* self) { return custom(self).input_types.size(); };
  it.GetOutputTypeCount = [](const OrtCustomOp* self) { return custom(self).output_types.size(); };
  it.GetInputType = [](const OrtCustomOp* self, size_t i) {
    return static_cast<ONNXTensorElementDataType>(custom(self).input_types[i]);
  };
  it.GetOutputType = [](const OrtCustomOp* self, size_t i) {
    return static_cast<ONNXTensorElementDataType>(custom(self).output_types[i]);
  };
  it.GetInputCharacteristic = [](const OrtCustomOp* self, size_t i) {
    return (custom(self).op->inputs[i]->flags & ONEOP_OPTIONAL) != 0 ? INPUT_OUTPUT_OPTIONAL
                                                                     : INPUT_OUTPUT_REQUIRED;
  };
  it.GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; };
  it.GetInputMemoryType = [](const OrtCustomOp*, size_t) { return OrtMemTypeDefault; };
  it.CreateKernelV2 = create_kernel;
  it.KernelComputeV2 = compute;
  it.KernelDestroy = destroy_kernel;
  // Before it calls a shape function, ONNX Runtime reads the type of every input, even of one that
  // the node skips with an empty name. So do without where we can; exported files carry the shapes.
  const bool skips =
      std::any_of(op.inputs, op.inputs + op.input_count,
                  [](const OneopPortInfo* port) { return (port->flags & ONEOP_OPTIONAL) != 0; });
  if (!skips || has_chosen_dtype(op)) it.InferOutputShapeFn = infer_outputs;
  return it;
}

// ONNX Runtime works out a node's output dtypes by matching a kernel, so there is a kernel for each
// way to settle them. The first input that settles one is matched in every dtype, and other inputs
// are left open, so that a wrong dtype reaches the core and gets the core's message.
void add_variants(CustomOp variant, int output, std::deque<CustomOp>& variants) {
  const OneopSignature& op = *variant.op;
  if (output == op.output_count) return variants.push_back(std::move(variant));
  const OneopPortInfo& port = *op.outputs[output];
  const bool fixed = (port.dtypes & (port.dtypes - 1)) == 0;
  const int input = fixed || port.typed_by >= 0 ? -1 : binding_input(op, port);
  uint32_t dtypes = port.dtypes;
  if (input >= 0 && variant.input_types[input] != 0) {
    dtypes = 1U << variant.input_types[input];
  } else if (input >= 0 && std::count(variant.input_types.begin(), variant.input_types.end(), 0) ==
                               op.input_count) {
    dtypes = kEveryDtype;
  }
  for (int32_t dtype = 1; dtype < 32; ++dtype) {
    if ((dtypes >> dtype & 1U) == 0) continue;
    if (input >= 0) variant.input_types[input] = dtype;
    variant.output_types[output] = dtype;
    add_variants(variant, output + 1, variants);
  }
}

// Sessions keep pointers to the domain and its kernels, so these live as long as the process.
struct Domain {
  OrtCustomOpDomain* handle = nullptr;
  std::deque<CustomOp> variants;

  explicit Domain(const OrtApi& api) {
    for (const OneopSignature* op : forward_operators()) {
      for (const OneopDevice device : {ONEOP_CPU, ONEOP_CUDA}) {
        if ((op->devices >> device & 1U) == 0) continue;
        add_variants({callbacks(*op), &api, op, device, std::vector<int32_t>(op->input_count),
                      std::vector<int32_t>(op->output_count)},
                     0, variants);
      }
    }
    succeed(api, api.CreateCustomOpDomain(library().name, &handle));
    for (const CustomOp& variant : variants) succeed(api, api.CustomOpDomain_Add(handle, &variant));
  }
};

OrtCustomOpDomain* domain_for(const OrtApi& api) {
  static std::mutex mutex;
  static auto& domains = *new std::map<const OrtApi*, Domain>;  // a process may hold two runtimes
  const std::lock_guard<std::mutex> lock(mutex);
  return domains.try_emplace(&api, api).first->second.handle;
}

// A session refuses options that hold one domain twice, so the options remember this one.
void add_domain(const OrtApi& api, OrtSessionOptions* options) {
  OrtCustomOpDomain* domain = domain_for(api);
  const std::string key = text("oneop.registered.", reinterpret_cast<uintptr_t>(domain));
  int registered = 0;
  succeed(api, api.HasSessionConfigEntry(options, key.c_str(), &registered));
  if (registered != 0) return;
  succeed(api, api.AddCustomOpDomain(options, domain));
  succeed(api, api.AddSessionConfigEntry(options, key.c_str(), library().name));
}

}  // namespace
}  // namespace oneop::hosts::onnxruntime

// NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime looks for this name.
extern "C" ONEOP_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                     const OrtApiBase* base) {
  using namespace oneop::hosts::onnxruntime;
  const OrtApi* api = base->GetApi(kApiVersion);
  return guarded(*base->GetApi(1), [&] {
    if (api == nullptr) {
      throw std::runtime_error(oneop::text("oneop needs ONNX Runtime 1.", kApiVersion,
                                           " or later, got ", base->GetVersionString()));
    }
    add_domain(*api, options);
  });
}
