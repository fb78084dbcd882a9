// The handler of XLA's foreign function interface that serves every operator.
//
// Saved programs hold its attributes. "operator" is the operator's name. Bit n of "present" is set
// if input n is among the operands. kRunTimeAttributes names those that are the last operands, and
// each other one that has a value is "a_" and its name, as a string or an array. The results are
// the outputs, less any gradients that are not wanted.
//
// A program that is compiled here and now, and never saved, may have one more result, which is the
// workspace. The attribute "has_workspace" then says so.
#include <xla/ffi/api/c_api.h>

#include <algorithm>
#include <memory>
#include <string_view>

#include "../common/run_time.h"
#include "../common/tasks.h"

namespace oneop::hosts::jax {
namespace {

// XLA refuses a version later than its own, and in time an old one. This is the last that was
// tested.
constexpr int kNewestMinorVersion = 6;

int32_t dtype_of(XLA_FFI_DataType type) {
  static constexpr std::pair<XLA_FFI_DataType, int32_t> kNumbers[] = {
      {XLA_FFI_DataType_F32, 1},   {XLA_FFI_DataType_U8, 2},        {XLA_FFI_DataType_S8, 3},
      {XLA_FFI_DataType_U16, 4},   {XLA_FFI_DataType_S16, 5},       {XLA_FFI_DataType_S32, 6},
      {XLA_FFI_DataType_S64, 7},   {XLA_FFI_DataType_PRED, 9},      {XLA_FFI_DataType_F16, 10},
      {XLA_FFI_DataType_F64, 11},  {XLA_FFI_DataType_U32, 12},      {XLA_FFI_DataType_U64, 13},
      {XLA_FFI_DataType_BF16, 16}, {XLA_FFI_DataType_F8E4M3FN, 17}, {XLA_FFI_DataType_F8E5M2, 19}};
  for (const auto& [theirs, ours] : kNumbers) {
    if (theirs == type) return ours;
  }
  return 0;
}

OneopTensor view_of(const void* given) {
  const auto& buffer = *static_cast<const XLA_FFI_Buffer*>(given);
  return make_tensor(buffer.data, dtype_of(buffer.dtype), buffer.rank, buffer.dims);
}

// Each of XLA's functions takes a struct that starts with its own size.
template <class Arguments>
Arguments sized() {
  Arguments arguments{};
  arguments.struct_size = sizeof(Arguments);
  return arguments;
}

class Frame {
 public:
  explicit Frame(const XLA_FFI_CallFrame& frame) : frame_(frame) {}

  // Calls one of the functions that take the execution's context, and says whether it succeeded.
  template <class Arguments>
  bool ask(XLA_FFI_Error* (*function)(Arguments*), Arguments& arguments) const {
    arguments.ctx = frame_.ctx;
    auto failure = sized<XLA_FFI_Error_Destroy_Args>();
    failure.error = function(&arguments);
    if (failure.error == nullptr) return true;
    api().XLA_FFI_Error_Destroy(&failure);
    return false;
  }

  const XLA_FFI_Api& api() const { return *frame_.api; }

  template <class Content>
  const Content* attribute(std::string_view name, XLA_FFI_AttrType type) const {
    const XLA_FFI_Attrs& all = frame_.attrs;
    for (int64_t i = 0; i < all.size; ++i) {
      if (all.types[i] == type && std::string_view(all.names[i]->ptr, all.names[i]->len) == name) {
        return static_cast<const Content*>(all.attrs[i]);
      }
    }
    return nullptr;
  }

  std::string_view string(std::string_view name) const {
    const auto* span = attribute<XLA_FFI_ByteSpan>(name, XLA_FFI_AttrType_STRING);
    return span == nullptr ? std::string_view() : std::string_view(span->ptr, span->len);
  }

  // With no such array, the tensor is absent.
  OneopTensor array(std::string_view name) const {
    const auto* found = attribute<XLA_FFI_Array>(name, XLA_FFI_AttrType_ARRAY);
    if (found == nullptr) return absent_tensor();
    const auto count = static_cast<int64_t>(found->size);
    return make_tensor(found->data, dtype_of(found->dtype), 1, &count);
  }

 private:
  const XLA_FFI_CallFrame& frame_;
};

const OneopSignature& find_operator(std::string_view name) {
  const OneopTable& table = library();
  for (int i = 0; i < table.operator_count; ++i) {
    if (name == table.operators[i]->name) return *table.operators[i];
  }
  throw std::invalid_argument(text(table.name, " has no operator '", std::string(name), "'"));
}

Value constant(const Frame& frame, const OneopSignature& op, const OneopAttributeInfo& attribute) {
  const std::string name = text("a_", attribute.name);
  if (frame.attribute<XLA_FFI_ByteSpan>(name, XLA_FFI_AttrType_STRING) != nullptr) {
    return {ONEOP_STRING, {}, {}, std::string(frame.string(name))};
  }
  const OneopTensor numbers = frame.array(name);
  return numbers.rank == ONEOP_ABSENT ? Value() : value_from(op, attribute, numbers);
}

int32_t parallel_for(void* pool, int64_t count, Task task, void* data) {
  const auto& frame = *static_cast<const Frame*>(pool);
  int64_t threads = 1;
  auto question = sized<XLA_FFI_ThreadPool_NumThreads_Args>();
  question.num_threads = &threads;
  if (!frame.ask(frame.api().XLA_FFI_ThreadPool_NumThreads, question)) threads = 1;
  run_with_helpers(count, threads, task, data, [&](void (*fn)(void*), void* job) {
    auto request = sized<XLA_FFI_ThreadPool_Schedule_Args>();
    request.task = fn;
    request.data = job;
    return frame.ask(frame.api().XLA_FFI_ThreadPool_Schedule, request);
  });
  return 0;
}

// Takes the workspace from the memory that the program has set aside.
void run_in(const OneopTensor& memory, const Call& call, OneopContext& context) {
  const auto bytes = static_cast<size_t>(call.workspace(context));
  auto room = static_cast<size_t>(byte_count(memory));
  context.workspace = memory.data;
  if (bytes > 0 && std::align(kCacheLine, bytes, context.workspace, room) == nullptr) {
    throw std::invalid_argument(
        text(qualified_name(call.op), ": expected a workspace of ", bytes, " bytes, got ", room));
  }
  call.run(context);
}

// XLA reuses the memory only behind the work that is on the stream by then.
void run_on_cuda(const Frame& frame, const Call& call, OneopContext& context) {
  auto memory = sized<XLA_FFI_DeviceMemory_Allocate_Args>();
  memory.size = static_cast<size_t>(call.workspace(context));
  memory.alignment = 16;
  if (memory.size > 0 && !frame.ask(frame.api().XLA_FFI_DeviceMemory_Allocate, memory)) {
    throw OutOfMemory(text(qualified_name(call.op), ": no memory for its workspace"));
  }
  const auto release = [&](void* data) {
    auto request = sized<XLA_FFI_DeviceMemory_Free_Args>();
    request.size = memory.size;
    request.data = data;
    frame.ask(frame.api().XLA_FFI_DeviceMemory_Free, request);
  };
  const std::unique_ptr<void, decltype(release)> workspace(memory.data, release);
  context.workspace = memory.data;
  call.run(context);
}

// JAX gave the result its shape before the numbers in `traced` had values.
void adopt(Call& call, int output, const OneopTensor& result, std::string_view traced) {
  try {
    call.adopt(output, result);
  } catch (const std::invalid_argument& problem) {
    if (traced.empty()) throw;
    throw std::invalid_argument(text(problem.what(),
                                     ". A number that sets a shape must be static. ",
                                     "These are traced: ", std::string(traced)));
  }
}

void run(const XLA_FFI_CallFrame& raw, OneopDevice device) {
  Frame frame(raw);
  const OneopSignature& op = find_operator(frame.string("operator"));
  const auto expect = [&](bool holds, const char* what) {
    if (!holds) throw std::invalid_argument(text(qualified_name(op), ": expected ", what));
  };
  OneopContext context{device, -1, 0, nullptr, nullptr, &frame, parallel_for};
  if (device == ONEOP_CUDA) {
    auto question = sized<XLA_FFI_Stream_Get_Args>();
    expect(frame.ask(frame.api().XLA_FFI_Stream_Get, question), "a CUDA stream");
    context.stream = question.stream;
    context.parallel_for = nullptr;
  }

  const OneopTensor mask = frame.array("present");
  expect(mask.rank == 1 && mask.shape[0] == 1, "the attribute 'present'");
  const auto present = Tensor(mask).get<int64_t>(0);
  int64_t operand = 0;
  const auto next = [&] {
    expect(operand < raw.args.size, "more operands");
    return view_of(raw.args.args[operand++]);
  };
  std::vector<OneopTensor> inputs(op.input_count);
  for (int i = 0; i < op.input_count; ++i)
    inputs[i] = (present >> i & 1) != 0 ? next() : absent_tensor();
  std::vector<Value> values(op.attribute_count);
  for (int i = 0; i < op.attribute_count; ++i) values[i] = constant(frame, op, *op.attributes[i]);
  const auto traced = frame.string(kRunTimeAttributes);
  for (const int i : run_time_attributes(op, traced)) {
    values[i] = value_from(op, *op.attributes[i], next(), context);
  }
  const Attributes attributes(std::move(values));

  Call call(op, attributes);
  call.set_inputs(inputs);
  call.infer();
  const OneopValue* last =
      op.backward_of == nullptr ? nullptr : &attributes.raw()[op.attribute_count - 1];
  const int64_t wanted = last == nullptr || last->kind == ONEOP_NONE ? -1 : last->ints[0].value;
  for (int i = 0, result = 0; i < op.output_count; ++i) {
    if ((wanted >> i & 1) == 0) continue;
    expect(result < raw.rets.size, "more results");
    adopt(call, i, view_of(raw.rets.rets[result++]), traced);
  }
  if (frame.array("has_workspace").rank != ONEOP_ABSENT) {
    expect(raw.rets.size > 1, "a result for the workspace");
    return run_in(view_of(raw.rets.rets[raw.rets.size - 1]), call, context);
  }
  if (device == ONEOP_CUDA) return run_on_cuda(frame, call, context);
  const HeapWorkspace workspace(call, context);
  call.run(context);
}

XLA_FFI_Error* handle(XLA_FFI_CallFrame* frame, OneopDevice device,
                      XLA_FFI_Handler_Traits traits = 0) {
  const XLA_FFI_Extension_Base* extension = frame->extension_start;
  if (extension != nullptr && extension->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata& answer =
        *reinterpret_cast<const XLA_FFI_Metadata_Extension*>(extension)->metadata;
    const int theirs = frame->api->api_version.minor_version;
    answer.api_version = {sizeof answer.api_version, nullptr, 0,
                          std::min(theirs, kNewestMinorVersion)};
    answer.traits = traits;
    return nullptr;
  }
  const auto failure = [&](XLA_FFI_Error_Code code, const std::exception& problem) {
    auto request = sized<XLA_FFI_Error_Create_Args>();
    request.message = problem.what();
    request.errc = code;
    return frame->api->XLA_FFI_Error_Create(&request);
  };
  try {
    run(*frame, device);
    return nullptr;
  } catch (const std::invalid_argument& problem) {
    return failure(XLA_FFI_Error_Code_INVALID_ARGUMENT, problem);
  } catch (const OutOfMemory& problem) {
    return failure(XLA_FFI_Error_Code_RESOURCE_EXHAUSTED, problem);
  } catch (const std::exception& problem) {
    return failure(XLA_FFI_Error_Code_INTERNAL, problem);
  }
}

}  // namespace
}  // namespace oneop::hosts::jax

extern "C" {
ONEOP_EXPORT XLA_FFI_Error* oneop_xla_cpu(XLA_FFI_CallFrame* frame) {
  return oneop::hosts::jax::handle(frame, ONEOP_CPU);
}
ONEOP_EXPORT XLA_FFI_Error* oneop_xla_cuda(XLA_FFI_CallFrame* frame) {
  return oneop::hosts::jax::handle(frame, ONEOP_CUDA);
}
// For the calls that neither allocate nor wait, which XLA may then put in a CUDA graph.
ONEOP_EXPORT XLA_FFI_Error* oneop_xla_cuda_capturable(XLA_FFI_CallFrame* frame) {
  return oneop::hosts::jax::handle(frame, ONEOP_CUDA,
                                   XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE);
}
}
