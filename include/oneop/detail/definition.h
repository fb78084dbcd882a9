// An operator with its C++ type erased: what Signature writes and the core reads.
#pragma once

#include <oneop/context.h>
#include <oneop/detail/columns.h>
#include <oneop/shape.h>
#include <oneop/table.h>
#include <oneop/view.h>

#include <string>
#include <vector>

namespace oneop::detail {

// An attribute's value that owns its storage.
struct Value {
  OneopKind kind = ONEOP_NONE;
  std::vector<OneopExtent> ints;
  std::vector<float> floats;
  std::string text;

  OneopValue raw() const {
    const size_t count = ints.size() + floats.size() + text.size();
    return {kind, static_cast<int64_t>(count), ints.data(), floats.data(), text.c_str()};
  }
};

// One axis of a shape(): a number times some named extents, or `_`, which is any extent.
struct AxisPattern {
  bool any = false;
  int64_t factor = 1;
  std::vector<int> names;  // positions in Definition::axis_names

  // The name that it is, or -1.
  int name() const { return factor == 1 && names.size() == 1 ? names[0] : -1; }
};

struct ShapePattern {
  const char* text = nullptr;  // null if the tensor has no shape()
  bool leading = false;        // it starts with "..."
  std::vector<AxisPattern> axes;
};

struct AxisName {
  std::string text;
  int attribute = -1;  // the one that gives its extent
  char batch = 0;      // its letter in batch_axes
  bool apart = false;  // apart() names it
};

// How a kernel takes a tensor.
struct Access {
  DType viewed;  // unknown if it takes any
  bool writable;
  bool summed;
  bool tracked;  // a derived kernel follows its derivatives
  bool winners;  // of the MaxOut or MinOut before it. Both count as summed
};

// An input or an output.
struct Port {
  const char* name = nullptr;
  const char* variable = nullptr;  // this and the next five are as in OneopPortInfo
  uint32_t dtypes = 0;
  uint32_t flags = 0;
  int32_t autocast = ONEOP_KEEP;
  int32_t typed_by = -1;
  double fill = 0;
  const char* dtype_attribute = nullptr;  // the name that typed_by() gave
  const char* count_name = nullptr;       // the one that counted_by() gave
  int32_t counted_by = -1;
  const char* batch_axes = "";
  bool indexes = false;  // at() is called for its indices
  int appended = 0;      // 1 for the first argument that was appended(), and so on
  ShapePattern shape{};
};

struct Attribute {
  const char* name = nullptr;
  OneopKind kind = ONEOP_NONE;
  uint32_t flags = 0;
  int64_t length = -1;
  std::vector<const char*> choices;
  Value fallback;
  int appended = 0;
  // Where the member lies in the operator's struct, and how to set it from a checked value.
  size_t offset = 0;
  void (*assign)(void* member, const Attribute& self, const OneopValue& value) = nullptr;

  // The position of a string among the choices, or -1.
  int choice(const OneopValue& value) const;
};

// A dense array to be filled with the low `size` bytes of `pattern`.
struct Fill {
  void* data;
  int64_t count;
  int size;
  uint64_t pattern;

  ONEOP_FN void operator()(int64_t i) const {
    if (size == 1) static_cast<uint8_t*>(data)[i] = static_cast<uint8_t>(pattern);
    if (size == 2) static_cast<uint16_t*>(data)[i] = static_cast<uint16_t>(pattern);
    if (size == 4) static_cast<uint32_t*>(data)[i] = static_cast<uint32_t>(pattern);
    if (size == 8) static_cast<uint64_t*>(data)[i] = pattern;
  }
};

struct Definition;
using Run = void (*)(const Definition&, const OneopValue*, const Context&, Tensor* tensors);
using Measure = int64_t (*)(const Definition&, const OneopValue*, const Context&, Tensor* tensors);

// The kernel of a differentiable() operator's backward. Only element() needs no more than `run`.
struct Derivation {
  Run run = nullptr;
  Measure workspace = nullptr;
  std::vector<Access> accesses;
  // If it is twice_differentiable(), this gives its tangent operator the kernels.
  void (*define_tangent)(Definition&) = nullptr;
};

// In `shapes` and `tensors` below, the inputs come first and the outputs follow.
struct Definition {
  std::string name;
  std::string onnx_type;
  std::string onnx_alias;
  const char* doc = "";
  const char* backward_of = nullptr;
  uint32_t devices = 0;
  uint32_t source_devices = 0;
  uint32_t nondeterministic = 0;
  bool has_own_launches = false;  // in run() or cuda(), which may also wait or allocate
  bool said_capturable = false;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Port> scratch;
  std::vector<Attribute> attributes;

  // The texts of these modifiers, and the names that they and the tensors' shapes use.
  const char* batch = nullptr;
  const char* apart = nullptr;
  const char* over = nullptr;
  const char* lanes = nullptr;
  std::vector<AxisName> axis_names;
  std::vector<int> domain;  // the names in `over`
  int team_axis = -1;       // the name in `lanes`
  bool has_at = false;
  bool has_team = false;
  int coordinates = -1;  // that at() takes one by one

  // What the kernel's T ranges over, in the author's order.
  std::vector<DType> types;
  // With no shape rule, outputs have the inputs' broadcast shape, or else the first input's.
  bool elementwise = false;
  // Its only kernel is element(), which converts each tensor to T and back.
  bool converts = false;

  void (*check)(const Definition&, const OneopValue*) = nullptr;
  void (*infer)(const Definition&, const OneopValue*, Shape* shapes) = nullptr;
  Measure workspace = nullptr;
  Run run = nullptr;
  Derivation derivation;
  const Definition* derived_from = nullptr;  // of the backward operator that it gives
  const Definition* tangent_of = nullptr;
  // These are compiled with the operator, since the core has no CUDA code.
  void (*fill)(const Context&, const Fill&) = nullptr;
  void (*add_columns)(const Context&, const ColumnSums&) = nullptr;
  void (*copy)(const Context&, const Tensor& to, const Tensor& from) = nullptr;
  void (*download)(const Context&, void* to, const void* from, size_t bytes) = nullptr;

  void add_port(bool output, const char* port_name, TypeVariable type);
  void add_scratch(const char* scratch_name, const char* axes);
  void add_attribute(Attribute attribute);
  // The input, output or attribute declared last, to which `modifier` is about to be applied.
  Port& last_input(const char* modifier);
  Port& last_output(const char* modifier);
  Port& last_port(const char* modifier);
  Attribute& last_attribute(const char* modifier);
  void append_last_argument();
  // Refuses a member function whose tensor parameters do not match the signature.
  void expect_parameters(const char* function, size_t found) const;
  // A kernel takes all the scratch, or none.
  void expect_scratch(const char* function, size_t found) const;
  // Likewise for element(), which takes `taken` values and returns `given`.
  void expect_element(size_t taken, size_t given) const;
  // Refuses a kernel that could write to an input that is not mutated(), or that takes a tensor
  // with values in it as a sum, which starts at zero.
  void expect_access(const char* function, const std::vector<Access>& accesses) const;
  // Refuses a kernel whose parameters match the declared dtypes for no T. accesses[t] are those
  // when T is types[t].
  void expect_dtypes(const char* function, const std::vector<std::vector<Access>>& accesses) const;
  // Refuses a tensor that element() could not read or write for any T.
  void expect_element_dtypes() const;

  // The kernel's T in a call.
  DType kernel_type(const Tensor* tensors) const;

  // Scratch k in a call, with no data.
  Tensor describe_scratch(size_t k, const OneopValue* values, const Tensor* tensors) const;

  // Whether shapes() or the tensors' shape() say how the tensors' shapes are related.
  bool has_shape_rule() const;

  size_t tensor_count() const { return inputs.size() + outputs.size(); }
  // Tensor n.
  const Port& port(size_t n) const {
    return n < inputs.size() ? inputs[n] : outputs[n - inputs.size()];
  }
  // Bit n is set if a kernel writes tensor n, and finds values in it: it is filled() or mutated().
  uint32_t initialised_tensors() const;

  // Sets the members of the operator at `op` from checked values.
  void bind(void* op, const OneopValue* values) const;

  int appended = 0;  // the number of such arguments
  enum class Last { nothing, input, output, attribute } last = Last::nothing;
};

// Not `Op{}`: if a member's initialiser then throws, GCC 12 destroys those of a base twice.
template <class Op>
Op with_defaults() {
  return Op();
}

template <class Op>
Op bound(const Definition& definition, const OneopValue* values) {
  Op op = with_defaults<Op>();
  definition.bind(&op, values);
  return op;
}

// Adds an operator to the library while the file loads. `define` runs later, where it may throw.
struct Registration {
  Registration(const char* op_name, void (*definer)(Definition&), const void* unit) noexcept;

  const char* name;
  void (*define)(Definition&);
  const void* source;  // an address that no other source file has
  const Registration* next;
};

[[maybe_unused]] static char this_source;

// Defined by a source that the build generates.
struct Identity {
  const char* name;
  int version;
  const char* const* references;
};
extern const Identity identity;

}  // namespace oneop::detail
