// The boxed kernel that serves every operator: unbox, check, allocate, run.
#include "kernel.h"

#include <algorithm>
#include <memory>

#include "../common/platform.h"
#include "../common/tasks.h"
#include "conventions.h"

namespace oneop::hosts::torch {
namespace {

thread_local std::string last_refusal, last_failure;

template <class Handle>
Owned<Handle> own(StableIValue boxed) {
  return Owned<Handle>(bit_cast<Handle>(boxed));
}

// An optional is null, or a pointer to a value that the kernel must delete.
bool unwrap_optional(StableIValue& boxed) {
  const std::unique_ptr<StableIValue> inner(bit_cast<StableIValue*>(boxed));
  if (inner) boxed = *inner;
  return inner != nullptr;
}

void append_number(Value& value, StableIValue boxed) {
  if (value.kind == ONEOP_FLOAT || value.kind == ONEOP_FLOATS) {
    value.floats.push_back(static_cast<float>(bit_cast<double>(boxed)));
  } else {
    const StableIValue bits = value.kind == ONEOP_BOOL ? boxed & 1U : boxed;
    value.ints.push_back({static_cast<int64_t>(bits), nullptr});
  }
}

Value take_attribute(const OneopAttributeInfo& attribute, StableIValue boxed) {
  Value value;
  if ((attribute.flags & ONEOP_OPTIONAL) != 0 && !unwrap_optional(boxed)) return value;
  value.kind = static_cast<OneopKind>(attribute.kind);
  size_t length = 0;
  if (value.kind == ONEOP_STRING) {
    const auto string = own<StringHandle>(boxed);
    const char* letters = nullptr;
    succeed(api().torch_string_length(string.get(), &length), "read a string");
    succeed(api().torch_string_c_str(string.get(), &letters), "read a string");
    value.text.assign(letters, length);
  } else if (value.kind == ONEOP_INTS || value.kind == ONEOP_FLOATS) {
    const auto list = own<StableListHandle>(boxed);
    succeed(api().torch_list_size(list.get(), &length), "read a list");
    for (size_t i = 0; i < length; ++i) {
      succeed(api().torch_list_get_item(list.get(), i, &boxed), "read a list");
      append_number(value, boxed);
    }
  } else {
    append_number(value, boxed);
  }
  return value;
}

struct Device {
  int32_t type = 0;
  int32_t index = 0;

  explicit Device(AtenTensorHandle tensor) {
    succeed(api().aoti_torch_get_device_type(tensor, &type), "read a tensor's device");
    succeed(api().aoti_torch_get_device_index(tensor, &index), "read a tensor's device");
  }

  bool is_cpu() const { return type == api().aoti_torch_device_type_cpu(); }
  bool is_cuda() const { return type == api().aoti_torch_device_type_cuda(); }
  bool same(const Device& other) const {
    return type == other.type && (is_cpu() || index == other.index);
  }
  std::string name() const {
    return is_cpu() ? "cpu" : is_cuda() ? text("cuda:", index) : "another device";
  }
};

void* data_of(AtenTensorHandle tensor) {
  const void* data = nullptr;  // the mutable accessor would copy a copy-on-write input
  succeed(api().torch_get_const_data_ptr(tensor, &data), "read a tensor's data");
  return const_cast<void*>(data);
}

OneopTensor view_of(AtenTensorHandle tensor) {
  int32_t dtype = 0;
  int64_t rank = 0;
  int64_t* shape = nullptr;
  int64_t* strides = nullptr;
  succeed(api().aoti_torch_get_dtype(tensor, &dtype) | api().aoti_torch_get_dim(tensor, &rank) |
              api().aoti_torch_get_sizes(tensor, &shape) |
              api().aoti_torch_get_strides(tensor, &strides),
          "describe a tensor");
  return make_tensor(data_of(tensor), api().to_table(dtype), rank, shape, strides);
}

// Gives `view` its data.
OwnedTensor allocate(const OneopSignature& op, const char* name, OneopTensor& view,
                     const Device& device) {
  AtenTensorHandle handle = nullptr;
  if (api().aoti_torch_empty_strided(view.rank, view.shape, view.strides,
                                     api().from_table(view.dtype), device.type, device.index,
                                     &handle) != AOTI_TORCH_SUCCESS) {
    raise_allocation_failure(text(qualified_name(op), ": ", name), view, device.type, device.index);
  }
  OwnedTensor tensor(handle);
  view.data = data_of(handle);
  if (device.is_cpu()) prefer_huge_pages(view.data, byte_count(view));
  return tensor;
}

int32_t parallel_for(void* pool, int64_t count, Task task, void* data) {
  const int64_t workers = std::min<int64_t>(count, *static_cast<uint32_t*>(pool));
  Tasks tasks(count, workers, task, data);
  const auto drain = [](int64_t worker, int64_t /*end*/, void* shared) {
    static_cast<Tasks*>(shared)->drain(worker);
  };
  return api().torch_parallel_for(0, workers, 1, drain, &tasks);
}

// Checks the devices, and describes the inputs to `call`.
void view_inputs(Call& call, OwnedTensor* inputs, const Device& device) {
  for (int i = 0; i < call.op.input_count; ++i) {
    bool defined = false;
    if (inputs[i]) succeed(api().aoti_torch_is_defined(inputs[i].get(), &defined), "read a tensor");
    if (defined && i > 0 && !Device(inputs[i].get()).same(device)) {
      throw std::invalid_argument(text(qualified_name(call.op), ": ", call.op.inputs[i]->name,
                                       ": expected a tensor on ", device.name(), " like ",
                                       call.op.inputs[0]->name, ", got ",
                                       Device(inputs[i].get()).name()));
    }
    call.inputs[i] = defined ? view_of(inputs[i].get()) : absent_tensor();
  }
}

// Gives the inputs that are changed in place their memory to write.
void claim_mutated(Call& call, const OwnedTensor* inputs) {
  for (int i = 0; i < call.op.input_count; ++i) {
    if ((call.op.inputs[i]->flags & ONEOP_MUTATED) == 0) continue;
    succeed(api().aoti_torch_get_data_ptr(inputs[i].get(), &call.inputs[i].data),
            "write a tensor's data");
  }
  call.check_mutated();
}

// Copies the inputs that the kernel would overwrite, or that it wants dense and are not.
void copy_where_needed(Call& call, OwnedTensor* inputs, const Device& device) {
  bool reordered = false;
  for (int i = 0; i < call.op.input_count; ++i) {
    OneopTensor& view = call.inputs[i];
    if (view.rank == ONEOP_ABSENT) continue;
    const bool wants_dense = (call.op.inputs[i]->flags & ONEOP_CONTIGUOUS) != 0;
    const bool needs_copy = (wants_dense && !is_row_major(view)) || call.would_overwrite(i);
    if (wants_dense || needs_copy) view = make_tensor(view.data, view.dtype, view.rank, view.shape);
    if (!needs_copy) continue;
    OwnedTensor copy = allocate(call.op, call.op.inputs[i]->name, view, device);
    succeed(api().aoti_torch_copy_(copy.get(), inputs[i].get(), 0), "copy a tensor");
    inputs[i] = std::move(copy);
    reordered = reordered || wants_dense;
  }
  if (reordered) call.infer();  // an output follows the copy's memory order
}

void run(const OneopSignature& op, StableIValue* stack) {
  // Own everything on the stack before any check can throw.
  OwnedTensor inputs[ONEOP_MAX_TENSORS];
  for (int i = 0; i < op.input_count; ++i) {
    StableIValue& boxed = stack[op.inputs[i]->position];
    if ((op.inputs[i]->flags & ONEOP_OPTIONAL) == 0 || unwrap_optional(boxed)) {
      inputs[i] = own<AtenTensorHandle>(boxed);
    }
  }
  std::vector<Value> values;
  values.reserve(static_cast<size_t>(op.attribute_count));
  for (int i = 0; i < op.attribute_count; ++i) {
    values.push_back(take_attribute(*op.attributes[i], stack[op.attributes[i]->position]));
  }
  const Attributes attributes(std::move(values));

  OwnedTensor outputs[ONEOP_MAX_TENSORS];
  execute(op, attributes, inputs, outputs);
  for (int i = 0; i < op.output_count && outputs[i]; ++i) {
    stack[i] = bit_cast<StableIValue>(outputs[i].release());
  }
}

// Leaves the message in last_failure. Out of line, so that its caller has nothing to clean up.
__attribute__((noinline)) Failure attempt(const OneopSignature& op, StableIValue* stack) {
  try {
    run(op, stack);
    return Failure::none;
  } catch (const std::invalid_argument& problem) {
    last_failure = last_refusal = problem.what();
    return Failure::refusal;
  } catch (const OutOfMemory& problem) {
    last_failure = problem.what();
    return Failure::out_of_memory;
  } catch (const std::exception& problem) {
    last_failure = problem.what();
    return Failure::other;
  }
}

}  // namespace

void execute(const OneopSignature& op, const Attributes& attributes, OwnedTensor* inputs,
             OwnedTensor* outputs) {
  const Device device(inputs[0].get());
  uint32_t threads = 1;
  succeed(api().torch_get_num_threads(&threads), "count its threads");
  OneopContext context{ONEOP_CPU, -1, 0, nullptr, nullptr, &threads, nullptr};
  if (threads > 1) context.parallel_for = parallel_for;
  Owned<CUDAGuardHandle> guard;
  if (device.is_cuda()) {
    CUDAGuardHandle handle = nullptr;
    succeed(cuda_api().aoti_torch_create_cuda_guard(device.index, &handle),
            "select the CUDA device");
    guard.reset(handle);
    succeed(cuda_api().aoti_torch_get_current_cuda_stream(device.index, &context.stream),
            "find the CUDA stream");
    context.device = ONEOP_CUDA;
    context.device_index = device.index;
  }
  context.deterministic = demands_determinism(op, context.device) ? 1 : 0;

  Call call(op, attributes);
  view_inputs(call, inputs, device);
  call.infer();
  claim_mutated(call, inputs);
  copy_where_needed(call, inputs, device);
  for (int i = 0; i < op.output_count; ++i) {
    if ((op.outputs[i]->flags & ONEOP_MUTATED) != 0) {
      call.outputs[i] = call.inputs[mutated_input(op, i)];
    } else {
      outputs[i] = allocate(op, op.outputs[i]->name, call.outputs[i], device);
    }
  }
  OwnedTensor workspace;  // PyTorch's CUDA allocator keeps it until the stream has passed this call
  if (const int64_t bytes = call.workspace(context)) {
    OneopTensor view = make_tensor(nullptr, static_cast<int32_t>(DType::uint8), 1, &bytes);
    workspace = allocate(op, "workspace", view, device);
    context.workspace = view.data;
  }
  call.run(context);
}

void run_boxed(const OneopSignature& op, StableIValue* stack) {
  const Failure failure = attempt(op, stack);
  if (failure != Failure::none) raise(failure, last_failure.c_str());
}

}  // namespace oneop::hosts::torch

const char* oneop_torch_last_refusal() { return oneop::hosts::torch::last_refusal.c_str(); }

const char* oneop_torch_check_overlap(const OneopSignature* op, const OneopTensor* inputs) {
  using namespace oneop::hosts;
  try {
    const Attributes none;
    Call call(*op, none);
    std::copy_n(inputs, op->input_count, call.inputs);
    call.check_overlap();
    return nullptr;
  } catch (const std::exception& problem) {
    return oneop::hosts::torch::last_refusal.assign(problem.what()).c_str();
  }
}
