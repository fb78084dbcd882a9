// PyTorch's conventions for errors and determinism, which its C interface does not reach.
#include "conventions.h"

#include <cxxabi.h>

#include <optional>
#include <string_view>
#include <typeinfo>

#include "../common/platform.h"
#include "layouts.h"

// A handler matches an exception's type by name, so these stand for PyTorch's classes.
namespace c10 {
struct Error : std::exception {};
struct OutOfMemoryError : Error {};
}  // namespace c10

namespace oneop::hosts::torch {
namespace {

// The layouts of PyTorch's arguments.
struct SourceLocation {
  const char* function;
  const char* file;
  uint32_t line;
};
struct Device {
  int8_t type, index;
};
using layouts::Extents;
using layouts::Tensor;

struct Symbols {
  void (*make_error)(void*, SourceLocation, std::string) = nullptr;
  Tensor (*empty_strided)(Extents, Extents, std::optional<int8_t>, std::optional<int8_t>,
                          std::optional<Device>, std::optional<bool>) = nullptr;
  void* (*global_context)() = nullptr;
  bool (*deterministic)(void*) = nullptr;
  bool (*warn_only)(void*) = nullptr;
  void (*alert)(const std::string_view&) = nullptr;

  Symbols() {
    void* library = find_loaded("libtorch_cpu.so");
    find_symbol(
        library,
        "_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
        make_error);
    find_symbol(library,
                "_ZN2at4_ops13empty_strided4callEN3c108ArrayRefINS2_6SymIntEEES5_St8optionalINS2_"
                "10ScalarTypeEES6_INS2_6LayoutEES6_INS2_6DeviceEES6_IbE",
                empty_strided);
    find_symbol(library, "_ZN2at13globalContextEv", global_context);
    find_symbol(library, "_ZNK2at7Context23deterministicAlgorithmsEv", deterministic);
    find_symbol(library, "_ZNK2at7Context31deterministicAlgorithmsWarnOnlyEv", warn_only);
    find_symbol(
        library,
        "_ZN2at7Context21alertNotDeterministicERKSt17basic_string_viewIcSt11char_traitsIcEE",
        alert);
  }
};

const Symbols& symbols() {
  static const Symbols found;
  return found;
}

}  // namespace

// The subclass adds no member to c10::Error, so that class's constructor serves.
void raise_out_of_memory(const std::string& message) {
  constexpr size_t kRoom = 4096;  // it takes under 200 bytes
  if (symbols().make_error == nullptr) throw OutOfMemory(message);
  void* error = abi::__cxa_allocate_exception(kRoom);
  symbols().make_error(error, {"oneop", "oneop", 0}, message);
  abi::__cxa_throw(error, const_cast<std::type_info*>(&typeid(c10::OutOfMemoryError)),
                   [](void* thrown) { static_cast<std::exception*>(thrown)->~exception(); });
}

void raise_allocation_failure(const std::string& subject, const OneopTensor& tensor,
                              int32_t device_type, int32_t device_index) {
  std::string cause;
  bool exhausted = true;  // if the second try works, memory was short a moment ago
  try {
    const auto rank = static_cast<size_t>(tensor.rank);
    const Device device{static_cast<int8_t>(device_type), static_cast<int8_t>(device_index)};
    if (symbols().empty_strided != nullptr) {  // unlike the C function, it keeps the exception
      symbols().empty_strided({tensor.shape, rank}, {tensor.strides, rank},
                              static_cast<int8_t>(api().from_table(tensor.dtype)), {}, device, {});
    }
  } catch (const std::exception& problem) {
    cause = problem.what();
    cause = ". " + cause.substr(0, cause.find("\nException raised from"));
    // The CPU's allocator throws a plain c10::Error.
    exhausted = typeid(problem) == typeid(c10::OutOfMemoryError) ||
                cause.find("DefaultCPUAllocator") != std::string::npos;
  }
  const std::string bytes = text(byte_count(tensor), " bytes", cause);
  if (exhausted) throw OutOfMemory(text(subject, ": out of memory for ", bytes));
  throw std::runtime_error(text(subject, ": could not allocate ", bytes));
}

bool demands_determinism(const OneopSignature& op, int32_t device) {
  const Symbols& found = symbols();
  const auto is_set = [&](bool (*flag)(void*)) {
    return found.global_context != nullptr && flag != nullptr && flag(found.global_context());
  };
  if (!is_set(found.deterministic)) return false;
  const bool complies = (op.nondeterministic >> device & 1U) == 0;
  if (complies || !is_set(found.warn_only) || found.alert == nullptr) return true;
  found.alert(qualified_name(op));
  return false;
}

}  // namespace oneop::hosts::torch
