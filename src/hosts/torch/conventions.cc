// PyTorch's conventions for errors and determinism, which its C interface does not reach.
#include "conventions.h"

#include <cxxabi.h>

#include <optional>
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
struct StringView {
  uintptr_t first, second;

  // GCC's has its length first.
  explicit StringView(const std::string& whole)
      : first(reinterpret_cast<uintptr_t>(whole.data())), second(whole.size()) {
    if (by_system(true, false, false)) std::swap(first, second);
  }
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
  void (*alert)(const StringView&) = nullptr;
  void (*throw_invalid_argument)(const char*) = nullptr;
  void (*throw_runtime_error)(const char*) = nullptr;

  Symbols() {
    find(global_context, "_ZN2at13globalContextEv", "?globalContext@at@@YAAEAVContext@1@XZ");
    find(deterministic, "_ZNK2at7Context23deterministicAlgorithmsEv",
         "?deterministicAlgorithms@Context@at@@QEBA_NXZ");
    find(warn_only, "_ZNK2at7Context31deterministicAlgorithmsWarnOnlyEv",
         "?deterministicAlgorithmsWarnOnly@Context@at@@QEBA_NXZ");
    find(alert,
         by_system(
             "_ZN2at7Context21alertNotDeterministicERKSt17basic_string_viewIcSt11char_traitsIcEE",
             "_ZN2at7Context21alertNotDeterministicERKNSt3__117basic_string_viewIcNS1_11char_"
             "traitsIcEEEE",
             "?alertNotDeterministic@Context@at@@SAXAEBV?$basic_string_view@DU?$char_traits@D@std@@"
             "@std@@@Z"));
    if (kSharesCxxLibrary) {
      find(make_error,
           "_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_"
           "traitsIcESaIcEEE");
      find(empty_strided,
           "_ZN2at4_ops13empty_strided4callEN3c108ArrayRefINS2_6SymIntEEES5_St8optionalINS2_"
           "10ScalarTypeEES6_INS2_6LayoutEES6_INS2_6DeviceEES6_IbE");
    } else {
      // Apple's C++ library exports only the second.
      find(throw_invalid_argument, "_ZSt24__throw_invalid_argumentPKc",
           "?_Xinvalid_argument@std@@YAXPEBD@Z");
      find(throw_runtime_error,
           by_system("_ZSt21__throw_runtime_errorPKc", "_ZNSt3__121__throw_runtime_errorEPKc",
                     "?_Xruntime_error@std@@YAXPEBD@Z"));
    }
  }
};

const Symbols& symbols() {
  static const Symbols found;
  return found;
}

// Throws what Python sees as torch.OutOfMemoryError. That subclass adds no member to c10::Error,
// so that class's constructor serves.
[[noreturn]] void raise_out_of_memory(const char* message) {
  constexpr size_t kRoom = 4096;  // it takes under 200 bytes
  void* error = abi::__cxa_allocate_exception(kRoom);
  symbols().make_error(error, {"oneop", "oneop", 0}, message);
  abi::__cxa_throw(error, const_cast<std::type_info*>(&typeid(c10::OutOfMemoryError)),
                   [](void* thrown) { static_cast<std::exception*>(thrown)->~exception(); });
}

}  // namespace

void raise(Failure kind, const char* message) {
  const Symbols& found = symbols();
  if (kind == Failure::out_of_memory && found.make_error != nullptr) raise_out_of_memory(message);
  if (kind == Failure::refusal && found.throw_invalid_argument != nullptr) {
    found.throw_invalid_argument(message);
  }
  if (found.throw_runtime_error != nullptr) found.throw_runtime_error(message);
  if (kind == Failure::refusal) throw std::invalid_argument(message);
  throw std::runtime_error(message);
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
  found.alert(StringView(qualified_name(op)));
  return false;
}

}  // namespace oneop::hosts::torch
