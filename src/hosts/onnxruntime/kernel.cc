// A node's kernel: reads the attributes once, then runs the operator on any number of threads.
#include "host.h"

namespace oneop::hosts::onnxruntime {
namespace {

struct Kernel {
  const CustomOp& custom_op;
  Attributes attributes;
  std::vector<int> run_time;  // the attributes that are the node's last inputs
};

template <class T, class Getter>
bool read_list(const OrtApi& api, Getter get, const OrtKernelInfo* info, const char* name,
               std::vector<T>& list) {
  size_t size = 0;
  if (!worked(api, get(info, name, nullptr, &size))) return false;
  list.resize(size);
  return size == 0 || worked(api, get(info, name, list.data(), &size));
}

// Reads the attribute as whatever it is, so that the core can refuse a wrong type. An error from a
// getter does not tell a wrong type from an absent attribute.
Value read_attribute(const OrtApi& api, const OrtKernelInfo* info,
                     const OneopAttributeInfo& attribute) {
  const char* name = attribute.name;
  Value value;
  int64_t integer = 0;
  float real = 0;
  std::vector<char> letters;
  std::vector<int64_t> integers;
  if (worked(api, api.KernelInfoGetAttribute_int64(info, name, &integer)))
    return {ONEOP_INT, {{integer, nullptr}}, {}, {}};
  if (worked(api, api.KernelInfoGetAttribute_float(info, name, &real)))
    return {ONEOP_FLOAT, {}, {real}, {}};
  if (read_list(api, api.KernelInfoGetAttribute_string, info, name, letters)) {
    return {ONEOP_STRING, {}, {}, std::string(letters.data(), letters.size() - 1)};  // less the NUL
  }
  // The list getters succeed with an empty list for an attribute of any other type.
  const bool exists = read_list(api, api.KernelInfoGetAttributeArray_int64, info, name, integers);
  for (const int64_t item : integers) value.ints.push_back({item, nullptr});
  if (read_list(api, api.KernelInfoGetAttributeArray_float, info, name, value.floats) || exists) {
    const bool is_list = attribute.kind == ONEOP_INTS || attribute.kind == ONEOP_FLOATS;
    value.kind = !value.ints.empty()     ? ONEOP_INTS
                 : !value.floats.empty() ? ONEOP_FLOATS
                 : is_list               ? static_cast<OneopKind>(attribute.kind)
                                         : ONEOP_OTHER;
  }
  return value;
}

OneopTensor view_of(const OrtApi& api, const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  succeed(api, api.GetTensorTypeAndShape(value, &info));
  const Owned<OrtTensorTypeAndShapeInfo> owned(info, api.ReleaseTensorTypeAndShapeInfo);
  ONNXTensorElementDataType dtype{};
  size_t rank = 0;
  succeed(api, api.GetTensorElementType(info, &dtype));
  succeed(api, api.GetDimensionsCount(info, &rank));
  std::vector<int64_t> shape(rank);
  succeed(api, api.GetDimensions(info, shape.data(), rank));
  void* data = nullptr;
  succeed(api, api.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  return make_tensor(data, dtype, static_cast<int64_t>(rank), shape.data());
}

const OrtMemoryInfo* first_input_memory(const OrtApi& api, OrtKernelContext* context) {
  const OrtValue* first = nullptr;
  const OrtMemoryInfo* memory = nullptr;
  succeed(api, api.KernelContext_GetInput(context, 0, &first));
  succeed(api, api.GetTensorMemoryInfo(first, &memory));
  return memory;
}

// Memory on the device of the kernel's first input, for the length of one call.
class Scratch {
 public:
  Scratch(const OrtApi& api, OrtKernelContext* context, OneopDevice device, size_t bytes)
      : allocator_(nullptr, api.ReleaseAllocator) {
    if (bytes == 0) return;
    const OrtMemoryInfo* memory = first_input_memory(api, context);
    OrtAllocator* allocator = nullptr;
    succeed(api, api.KernelContext_GetAllocator(context, memory, &allocator));
    allocator_.reset(allocator);
    // GetScratchBuffer ties the memory to the kernel's stream. On the CPU it crashes 1.20.
    succeed(api, device == ONEOP_CUDA
                     ? api.KernelContext_GetScratchBuffer(context, memory, bytes, &data_)
                     : api.AllocatorAlloc(allocator, bytes, &data_));
    if (data_ == nullptr) throw std::bad_alloc();
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (data_ != nullptr) allocator_->Free(allocator_.get(), data_);
  }

  void* data() const { return data_; }

 private:
  Owned<OrtAllocator> allocator_;
  void* data_ = nullptr;
};

struct Pool {
  const OrtApi& api;
  OrtKernelContext* context;
};

int32_t parallel_for(void* pool, int64_t count, void (*task)(void*, int64_t), void* data) {
  struct Task {
    void (*run)(void*, int64_t);
    void* data;
  } shared{task, data};
  const auto run = [](void* shared_work, size_t i) {
    static_cast<Task*>(shared_work)
        ->run(static_cast<Task*>(shared_work)->data, static_cast<int64_t>(i));
  };
  const auto& [api, context] = *static_cast<Pool*>(pool);
  return worked(api,
                api.KernelContext_ParallelFor(context, run, static_cast<size_t>(count), 0, &shared))
             ? 0
             : 1;
}

void allocate(const OrtApi& api, OrtKernelContext* context, Call& call, int index) {
  const OneopTensor& view = call.outputs[index];
  const auto subject = [&] {
    return text(qualified_name(call.op), ": ", call.op.outputs[index]->name);
  };
  OrtValue* value = nullptr;
  if (!worked(api, api.KernelContext_GetOutput(context, index, view.shape, view.rank, &value))) {
    throw std::runtime_error(text(subject(), ": out of memory for ", byte_count(view),
                                  " bytes, or the model declares another shape"));
  }
  if (value == nullptr) throw std::invalid_argument(subject() + ": the node lacks this output");
  call.adopt(index, view_of(api, value));
}

// The node's attributes, with the run-time ones read from its inputs from `first` on.
Attributes current_attributes(const Kernel& kernel, OrtKernelContext* ort_context, int first,
                              const OneopContext& context) {
  const OrtApi& api = *kernel.custom_op.api;
  const OneopSignature& op = *kernel.custom_op.op;
  std::vector<Value> values = kernel.attributes.values();
  int input = first;
  for (const int position : kernel.run_time) {
    const OrtValue* value = nullptr;
    succeed(api, api.KernelContext_GetInput(ort_context, input, &value));
    // In the place of an omitted optional input, it arrives in the device's memory.
    const OneopContext where = input++ < op.input_count ? context : OneopContext{};
    if (value == nullptr) continue;
    values[position] = value_from(op, *op.attributes[position], view_of(api, value), where);
  }
  return Attributes(std::move(values));
}

void run(const Kernel& kernel, OrtKernelContext* ort_context) {
  const OrtApi& api = *kernel.custom_op.api;
  const OneopSignature& op = *kernel.custom_op.op;
  const OneopDevice device = kernel.custom_op.device;
  Pool pool{api, ort_context};
  OneopContext context{device, -1, 0, nullptr, nullptr, &pool, parallel_for};
  if (device == ONEOP_CUDA) {
    succeed(api, api.KernelContext_GetGPUComputeStream(ort_context, &context.stream));
    // The CUDA plugin provider leaves the choice of the current device to a custom kernel.
    succeed(api, api.MemoryInfoGetId(first_input_memory(api, ort_context), &context.device_index));
  }

  size_t given = 0;
  succeed(api, api.KernelContext_GetInputCount(ort_context, &given));
  const int tensors = tensor_inputs(op, given, kernel.run_time.size());
  const Attributes current = kernel.run_time.empty()
                                 ? Attributes()
                                 : current_attributes(kernel, ort_context, tensors, context);
  Call call(op, kernel.run_time.empty() ? kernel.attributes : current);
  for (int i = 0; i < op.input_count; ++i) {
    const OrtValue* value = nullptr;
    if (i < tensors) succeed(api, api.KernelContext_GetInput(ort_context, i, &value));
    call.inputs[i] = value == nullptr ? absent_tensor() : view_of(api, value);
  }
  call.infer();
  expect_exported_shapes(call, kernel.attributes.values(), kernel.run_time);
  for (int i = 0; i < op.output_count; ++i) allocate(api, ort_context, call, i);

  const Scratch scratch(api, ort_context, device, static_cast<size_t>(call.workspace(context)));
  context.workspace = scratch.data();
  call.run(context);
}

}  // namespace

OrtStatus* create_kernel(const OrtCustomOp* base, const OrtApi* api, const OrtKernelInfo* info,
                         void** kernel) {
  return guarded(*api, [&] {
    const OneopSignature& op = *custom(base).op;
    std::vector<Value> values;
    values.reserve(static_cast<size_t>(op.attribute_count));
    for (int i = 0; i < op.attribute_count; ++i)
      values.push_back(read_attribute(*api, info, *op.attributes[i]));
    Attributes attributes(std::move(values));
    std::vector<int> run_time;
    try {
      std::vector<char> names;
      if (read_list(*api, api->KernelInfoGetAttribute_string, info, kRunTimeAttributes, names)) {
        run_time = run_time_attributes(op, names.data());
      }
      size_t inputs = 0;
      succeed(*api, api->KernelInfo_GetInputCount(info, &inputs));
      tensor_inputs(op, inputs, run_time.size());
      if (run_time.empty()) attributes.validate(op);
    } catch (const std::invalid_argument& problem) {
      // ONNX Runtime names the node for an error in a run, but not for one here.
      throw std::invalid_argument(text(op.onnx_type, " node: ", problem.what()));
    }
    *kernel = new Kernel{custom(base), std::move(attributes), std::move(run_time)};
  });
}

OrtStatus* compute(void* kernel, OrtKernelContext* context) {
  const Kernel& own = *static_cast<const Kernel*>(kernel);
  return guarded(*own.custom_op.api, [&] { run(own, context); });
}

void destroy_kernel(void* kernel) { delete static_cast<Kernel*>(kernel); }

}  // namespace oneop::hosts::onnxruntime
