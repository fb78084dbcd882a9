// Defines each operator's schema in PyTorch's dispatcher, when the file loads or on request.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "../common/call.h"
#include "../common/platform.h"
#include "kernel.h"
#include "no_gradient.h"

namespace oneop::hosts::torch {
namespace {

// A boxed kernel is a bare function pointer, so each position in the table needs its own.
template <size_t kIndex>
void boxed(StableIValue* stack, uint64_t /*arguments*/, uint64_t /*results*/) {
  run_boxed(*library().operators[kIndex], stack);
}

template <size_t... kIndex>
constexpr auto make_kernels(std::index_sequence<kIndex...> /*positions*/) {
  return std::array{&boxed<kIndex>...};
}

std::string float_literal(float number) {
  // A schema cannot spell infinity, but this rounds to it in float32.
  if (std::isinf(number)) return number > 0 ? "1e39" : "-1e39";
  const std::string digits = text(number);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

std::string literal(const OneopValue& value) {
  if (value.kind == ONEOP_NONE) return "None";
  if (value.kind == ONEOP_BOOL) return value.ints[0].value != 0 ? "True" : "False";
  if (value.kind == ONEOP_STRING) return text("\"", value.text, "\"");
  const bool floats = value.kind == ONEOP_FLOAT || value.kind == ONEOP_FLOATS;
  std::string items;
  for (int64_t i = 0; i < value.count; ++i) {
    items += text(i == 0 ? "" : ", ",
                  floats ? float_literal(value.floats[i]) : text(value.ints[i].value));
  }
  return value.kind == ONEOP_INTS || value.kind == ONEOP_FLOATS ? "[" + items + "]" : items;
}

std::string parameter(const OneopAttributeInfo& attribute) {
  const std::string integer = (attribute.flags & ONEOP_SYMBOLIC) != 0 ? "SymInt" : "int";
  const std::string types[] = {"", integer, "float", "bool", "str", integer + "[]", "float[]"};
  const bool required = (attribute.flags & ONEOP_REQUIRED) != 0;
  return text(types[attribute.kind], (attribute.flags & ONEOP_OPTIONAL) != 0 ? "? " : " ",
              attribute.name, required ? "" : "=" + literal(attribute.fallback));
}

std::string schema(const OneopSignature& op) {
  std::vector<std::string> parameters(op.input_count + op.attribute_count);
  int32_t last_required = 0;
  for (int i = 0; i < op.attribute_count; ++i) {
    const OneopAttributeInfo& attribute = *op.attributes[i];
    parameters[attribute.position] = parameter(attribute);
    if ((attribute.flags & ONEOP_REQUIRED) != 0) last_required = attribute.position;
  }
  int results = op.output_count;
  for (int i = op.input_count - 1; i >= 0; --i) {
    const OneopPortInfo& input = *op.inputs[i];
    std::string type = "Tensor?";
    if ((input.flags & ONEOP_OPTIONAL) == 0) {
      type = "Tensor";
      last_required = std::max(last_required, input.position);
    }
    if ((input.flags & ONEOP_MUTATED) != 0) {
      type += text("(a", i, "!)");
      --results;  // torch.compile refuses a result that is an input
    }
    // An optional input defaults to None unless something required comes after it.
    parameters[input.position] =
        text(type, " ", input.name, input.position > last_required ? "=None" : "");
  }
  const auto joined = [](const std::vector<std::string>& items) {
    std::string words;
    for (const std::string& item : items) words += text(words.empty() ? "" : ", ", item);
    return text("(", words, ")");
  };
  return text(op.name, joined(parameters), " -> ",
              joined(std::vector<std::string>(results, "Tensor")));
}

// What this library has registered. It outlives main(), since releasing it withdraws the operators.
struct Registrations {
  std::mutex mutex;
  std::vector<TorchLibraryHandle> handles;
  TorchLibraryHandle autograd = nullptr;
  std::string problem;
  bool withdrawn = false;

  static Registrations& get() {
    static auto& own = *new Registrations;
    return own;
  }

  void release_autograd() {
    if (autograd != nullptr)
      api().aoti_torch_delete_library_object(std::exchange(autograd, nullptr));
  }

  void release() {
    release_autograd();
    for (; !handles.empty(); handles.pop_back())
      api().aoti_torch_delete_library_object(handles.back());
  }
};

void register_operators(Registrations& own) {
  std::vector<TorchLibraryHandle>& handles = own.handles;
  static constexpr auto kKernels = make_kernels(std::make_index_sequence<kMaxOperators>{});
  const OneopTable& table = library();
  if (static_cast<size_t>(table.operator_count) > kMaxOperators) {
    throw std::runtime_error(
        text(table.name, ": a library holds at most ", kMaxOperators, " operators"));
  }
  const std::string taken =
      text("oneop: the name '", table.name,
           "' is taken in PyTorch by another library. Rename this one, or load a "
           "rebuilt file with oneop.load");
  TorchLibraryHandle handle = nullptr;
  if (api().aoti_torch_library_init_def(table.name, "oneop", 0, &handle) != AOTI_TORCH_SUCCESS) {
    throw std::runtime_error(taken);
  }
  handles.push_back(handle);
  for (int i = 0; i < table.operator_count; ++i) {
    const std::string words = schema(*table.operators[i]);
    if (api().aoti_torch_library_def(handle, words.c_str()) != AOTI_TORCH_SUCCESS) {
      throw std::runtime_error(text("oneop: PyTorch refused to define ", table.name, "::", words,
                                    ". Is that name taken?"));
    }
  }
  for (const OneopDevice device : {ONEOP_CPU, ONEOP_CUDA}) {
    succeed(api().aoti_torch_library_init_impl(table.name, device == ONEOP_CPU ? "CPU" : "CUDA",
                                               "oneop", 0, &handle),
            "open the dispatcher");
    handles.push_back(handle);
    for (int i = 0; i < table.operator_count; ++i) {
      if ((table.operators[i]->devices >> device & 1U) == 0) continue;
      succeed(api().torch_library_impl(handle, table.operators[i]->name, kKernels[i],
                                       TORCH_TARGET_VERSION),
              "register a kernel");
    }
  }
  succeed(api().aoti_torch_library_init_impl(table.name, "Autograd", "oneop", 0, &own.autograd),
          "open the dispatcher");
  refuse_gradients(own.autograd);
}

// If another runtime loads this file before PyTorch is imported, torch.ops.load_library finds it
// open already, and no constructor runs. But Python announces that call to its audit hooks.
void watch_python() {
  using Hook = int (*)(const char* event, void* arguments, void* data);
  int (*initialized)() = nullptr;
  int (*holds_lock)() = nullptr;
  int (*add_hook)(Hook, void*) = nullptr;
  if (!find_symbol(whole_process(), "Py_IsInitialized", initialized) || initialized() == 0 ||
      !find_symbol(whole_process(), "PyGILState_Check", holds_lock) || holds_lock() == 0 ||
      !find_symbol(whole_process(), "PySys_AddAuditHook", add_hook)) {
    return;
  }
  const Hook hook = [](const char* event, void* /*arguments*/, void* /*data*/) {
    const bool loads = std::strcmp(event, "ctypes.dlopen") == 0;
    if (loads && !Registrations::get().withdrawn) oneop_register_torch();
    return 0;
  };
  add_hook(hook, nullptr);
}

// A load cannot fail with a message, so the reason goes to standard error.
void register_on_load() {
  stay_loaded();
  if (!is_loaded()) return watch_python();
  if (const char* problem = oneop_register_torch()) std::fprintf(stderr, "%s\n", problem);
}

}  // namespace
}  // namespace oneop::hosts::torch

ONEOP_ON_LOAD(oneop::hosts::torch::register_on_load)

const char* oneop_register_torch() {
  using namespace oneop::hosts::torch;
  if (!is_loaded()) return "oneop: PyTorch is not loaded in this process";
  Registrations& own = Registrations::get();
  const std::lock_guard<std::mutex> lock(own.mutex);
  own.withdrawn = false;
  try {
    if (own.handles.empty() && own.problem.empty()) register_operators(own);
  } catch (const std::exception& error) {
    own.release();
    own.problem = error.what();
  }
  return own.problem.empty() ? nullptr : own.problem.c_str();
}

void oneop_torch_yield_autograd() {
  auto& own = oneop::hosts::torch::Registrations::get();
  const std::lock_guard<std::mutex> lock(own.mutex);
  own.release_autograd();
}

void oneop_unregister_torch() {
  auto& own = oneop::hosts::torch::Registrations::get();
  const std::lock_guard<std::mutex> lock(own.mutex);
  own.release();
  own.withdrawn = true;
}
