// Wraps PyTorch's own kernel for operators with no derivative. That kernel does not name the cure,
// and overlooks an input that is changed in place.
#include "no_gradient.h"

#include <array>
#include <functional>

#include "conventions.h"
#include "kernel.h"
#include "layouts.h"

namespace oneop::hosts::torch {
namespace {

using layouts::Extents;

// A mangled name does not pin the layouts below. They hold up to this release, and a later one gets
// PyTorch's kernel as it is.
constexpr uint64_t kLastKnownRelease = 0x0210;  // 2.16

struct IValue {
  void* payload;  // a tensor's implementation, or null for None
  int64_t tag;

  AtenTensorHandle tensor() const { return bit_cast<AtenTensorHandle>(this); }
};
using Stack = std::vector<IValue>;
using Kernel = void (*)(void* functor, const void* op, uint64_t keys, Stack* stack);

struct CppFunction {
  void* key;
  void* functor;
  Kernel kernel;
  void* rest[64];  // it takes under 20

  CppFunction(const CppFunction&) = delete;
  ~CppFunction();
};

using Hook = std::function<layouts::Tensor(const layouts::Tensor&)>;

struct Symbols {
  CppFunction (*not_implemented)() = nullptr;
  void (*destroy)(CppFunction*) = nullptr;
  void (*implement)(TorchLibraryHandle, const char*, CppFunction*, int verify) = nullptr;
  RequiresGrad requires_grad = nullptr;
  unsigned (*add_hook)(AtenTensorHandle, Hook) = nullptr;
  void (*count_change)(AtenTensorHandle) = nullptr;
  layouts::Tensor (*as_strided)(AtenTensorHandle, Extents, Extents, IValue* offset) = nullptr;
  bool can_register = false;
  bool can_wrap = false;
  bool can_hook = false;

  Symbols() {
    can_register =
        find(not_implemented, "_ZN5torch8autograd30autogradNotImplementedFallbackEv",
             "?autogradNotImplementedFallback@autograd@torch@@YA?AVCppFunction@2@XZ") &&
        find(destroy, "_ZN5torch11CppFunctionD1Ev", "??1CppFunction@torch@@QEAA@XZ") &&
        find(implement, "_ZNR5torch7Library5_implEPKcONS_11CppFunctionENS_17_RegisterOrVerifyE",
             "?_impl@Library@torch@@AEGAAAEAV12@PEBD$$QEAVCppFunction@2@W4_RegisterOrVerify@2@@Z");
    can_wrap = api().aoti_torch_abi_version() >> 48 <= kLastKnownRelease &&
               find_requires_grad(requires_grad) &&
               find(count_change, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE",
                    "?bump_version@impl@autograd@torch@@YAXAEBVTensor@at@@@Z");
    can_hook = kSharesCxxLibrary &&
               find(add_hook, "_ZNK2at10TensorBase14_register_hookESt8functionIFS0_RKS0_EE") &&
               find(as_strided,
                    "_ZN2at4_ops10as_strided4callERKNS_6TensorEN3c108ArrayRefINS5_6SymIntEEES8_St8o"
                    "ptionalIS7_E");
  }
};

const Symbols& symbols() {
  static const Symbols found;
  return found;
}

CppFunction::~CppFunction() { symbols().destroy(this); }

Kernel not_implemented = nullptr;  // PyTorch's own

bool needs_gradient(const IValue& value) {
  return value.payload != nullptr && api().aoti_torch_grad_mode_is_enabled() &&
         symbols().requires_grad(value.payload);
}

// Out of line, so that its callers have nothing to clean up.
__attribute__((noinline)) const char* the_cure(const OneopSignature& op) {
  thread_local std::string words;
  words = text(qualified_name(op), ": it has a gradient only if Python loads its library with ",
               "oneop.load, before the forward pass");
  return words.c_str();
}

void refuse_gradient_of(const OneopSignature& op, AtenTensorHandle tensor) {
  symbols().add_hook(tensor, [&op](const layouts::Tensor& /*gradient*/) -> layouts::Tensor {
    raise(Failure::other, the_cure(op));
  });
}

layouts::Tensor empty_view(AtenTensorHandle tensor) {
  constexpr int64_t kSize = 0, kStride = 1;
  IValue no_offset{};
  return symbols().as_strided(tensor, {&kSize, 1}, {&kStride, 1}, &no_offset);
}

// Copying no elements changes no value, but makes `changed` depend on `source` in autograd's graph.
void link(const OneopSignature& op, AtenTensorHandle changed, AtenTensorHandle source) {
  const layouts::Tensor nothing = empty_view(source);
  refuse_gradient_of(op, nothing.handle());
  succeed(api().aoti_torch_copy_(empty_view(changed).handle(), nothing.handle(), 0),
          "record a change in place");
}

OwnedTensor share(const IValue& value) {
  AtenTensorHandle handle = nullptr;
  succeed(api().aoti_torch_new_tensor_handle(value.tensor(), &handle), "keep a tensor");
  return OwnedTensor(handle);
}

bool mutates(const OneopSignature& op) { return mutated_input(op, op.output_count - 1) >= 0; }

void run_with_hooks(const OneopSignature& op, const void* handle, uint64_t keys, Stack& stack) {
  const size_t first = stack.size() - op.input_count - op.attribute_count;
  std::vector<OwnedTensor> changed, sources;
  for (int i = 0; mutates(op) && i < op.input_count; ++i) {
    const IValue& input = stack[first + op.inputs[i]->position];
    if ((op.inputs[i]->flags & ONEOP_MUTATED) != 0) changed.push_back(share(input));
    if (needs_gradient(input)) sources.push_back(share(input));
  }
  not_implemented(nullptr, handle, keys, &stack);
  for (size_t i = first; i < stack.size(); ++i) {
    if (needs_gradient(stack[i])) refuse_gradient_of(op, stack[i].tensor());
  }
  for (const OwnedTensor& tensor : changed) {
    symbols().count_change(tensor.get());
    for (const OwnedTensor& source : sources) link(op, tensor.get(), source.get());
  }
}

// A hook is a std::function, which only the same C++ library can make. Without one, a change in
// place that would need a gradient is refused at once.
void run_without_hooks(const OneopSignature& op, const void* handle, uint64_t keys, Stack& stack) {
  const size_t first = stack.size() - op.input_count - op.attribute_count;
  for (int i = 0; mutates(op) && i < op.input_count; ++i) {
    const IValue& input = stack[first + op.inputs[i]->position];
    if (needs_gradient(input)) raise(Failure::other, the_cure(op));
    if ((op.inputs[i]->flags & ONEOP_MUTATED) != 0) symbols().count_change(input.tensor());
  }
  not_implemented(nullptr, handle, keys, &stack);
}

// A kernel is a bare function pointer, so each position in the table needs its own.
template <size_t kIndex>
void wrapper(void* /*functor*/, const void* handle, uint64_t keys, Stack* stack) {
  const auto run = symbols().can_hook ? run_with_hooks : run_without_hooks;
  run(*library().operators[kIndex], handle, keys, *stack);
}

template <size_t... kIndex>
constexpr auto make_wrappers(std::index_sequence<kIndex...> /*positions*/) {
  return std::array{&wrapper<kIndex>...};
}

}  // namespace

void refuse_gradients(TorchLibraryHandle autograd) {
  static constexpr auto kWrappers = make_wrappers(std::make_index_sequence<kMaxOperators>{});
  if (!symbols().can_register) return;
  for (int i = 0; i < library().operator_count; ++i) {
    CppFunction function = symbols().not_implemented();
    if (symbols().can_wrap) not_implemented = std::exchange(function.kernel, kWrappers[i]);
    symbols().implement(autograd, library().operators[i]->name, &function, 0);
  }
}

}  // namespace oneop::hosts::torch
