// ONNX Runtime's entry point: one custom domain, named after the library.
#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <mutex>

#include "host.h"

namespace oneop::hosts::onnxruntime {
namespace {

// Those that are matched, if only to be refused by name: ours, string and uint64. A build of ONNX
// Runtime may lack the 8-bit floats, and would then refuse the whole library.
constexpr uint32_t kUsualDtypes =
    (AnyType::kMask & ~Types<Float8E4M3, Float8E5M2>::kMask) | 1U << 8 | 1U << 13;

bool is_attribute(const OrtCustomOp* self, size_t input) {
  return input >= static_cast<size_t>(custom(self).op->input_count);
}

size_t most_inputs(const OneopSignature& op) {
  return op.input_count +
         std::count_if(op.attributes, op.attributes + op.attribute_count,
                       [](const OneopAttributeInfo* each) { return can_be_input(*each); });
}

// Lets ONNX Runtime write a mutated input's new values over the old ones, where nothing else reads
// those. Its callback has no argument to tell the operator by, so each position has its own.
__attribute__((noinline)) size_t list_in_place(size_t position, int** inputs, int** outputs) {
  const OneopSignature& op = *oneop_table()->operators[position];
  static thread_local int pairs[2][ONEOP_MAX_TENSORS];
  size_t count = 0;
  for (int i = 0; i < op.output_count; ++i) {
    pairs[0][count] = mutated_input(op, i);
    pairs[1][count] = i;
    count += pairs[0][count] >= 0 ? 1 : 0;
  }
  *inputs = pairs[0];
  *outputs = pairs[1];
  return count;
}

template <size_t kIndex>
size_t may_be_in_place(int** inputs, int** outputs) {
  return list_in_place(kIndex, inputs, outputs);
}

template <size_t... kIndex>
void allow_in_place(const OneopSignature& op, OrtCustomOp& custom_op,
                    std::index_sequence<kIndex...> /*positions*/) {
  static constexpr std::array kCallbacks{&may_be_in_place<kIndex>...};
  const OneopTable& table = library();
  const auto position = static_cast<size_t>(
      std::find(table.operators, table.operators + table.operator_count, &op) - table.operators);
  if (position >= kCallbacks.size() || mutated_input(op, op.output_count - 1) < 0) return;
  custom_op.GetMayInplace = kCallbacks[position];
  custom_op.ReleaseMayInplace = [](int* /*inputs*/, int* /*outputs*/) {};
}

OrtCustomOp callbacks(const OneopSignature& op) {
  OrtCustomOp it{};
  it.version = kApiVersion;
  it.GetName = [](const OrtCustomOp* self) { return custom(self).type; };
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
    const bool optional =
        is_attribute(self, i) || (custom(self).op->inputs[i]->flags & ONEOP_OPTIONAL) != 0;
    return optional ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
  };
  it.GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; };
  it.GetInputMemoryType = [](const OrtCustomOp* self, size_t i) {
    return is_attribute(self, i) ? OrtMemTypeCPUInput : OrtMemTypeDefault;
  };
  it.CreateKernelV2 = create_kernel;
  it.KernelComputeV2 = compute;
  it.KernelDestroy = destroy_kernel;
  allow_in_place(op, it, std::make_index_sequence<kMaxOperators>{});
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
  uint32_t dtypes = input < 0 ? port.dtypes : op.inputs[input]->dtypes;
  if (input >= 0 && variant.input_types[input] != 0) {
    dtypes = 1U << variant.input_types[input];
  } else if (input >= 0 && std::all_of(variant.input_types.begin(), variant.input_types.end(),
                                       [](int32_t dtype) { return dtype == 0; })) {
    dtypes |= kUsualDtypes;
  }
  for (int32_t dtype = 1; dtype < 32; ++dtype) {
    if ((dtypes >> dtype & 1U) == 0) continue;
    if (input >= 0) variant.input_types[input] = dtype;
    variant.output_types[output] = output_dtype(port, dtype);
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
        for (const char* type : onnx_types(*op)) {
          add_variants(
              {callbacks(*op), &api, op, type, device, std::vector<int32_t>(most_inputs(*op)),
               std::vector<int32_t>(op->output_count)},
              0, variants);
        }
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
