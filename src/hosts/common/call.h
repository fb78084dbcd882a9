// One call of an operator through the table, as every host makes it.
#pragma once

#include <oneop/detail/definition.h>
#include <oneop/table.h>

#include <memory>
#include <vector>

namespace oneop::hosts {

using detail::Value;

// Some hosts need a function for each position in the table, and compile this many.
constexpr size_t kMaxOperators = 256;

// To which a workspace is aligned. python/oneop/_hosts/jax/call.py leaves room for that.
constexpr size_t kCacheLine = 64;

// The table of the library that this host is linked into. Throws if that library is unusable.
const OneopTable& library();

// Its operators that a deployed model can contain: all but the backward ones.
std::vector<const OneopSignature*> forward_operators();

// The table that lists an operator. own_library.cc defines these three. A bridge, which serves
// libraries that it has opened, leaves that file out and defines this one.
const OneopTable& table_of(const OneopSignature& op);

// "library::operator", as errors begin.
std::string qualified_name(const OneopSignature& op);

// Whether it serves only to differentiate another, so that no model has it as a node.
bool is_derivative(const OneopSignature& op);

// The types that its ONNX nodes may have.
std::vector<const char*> onnx_types(const OneopSignature& op);

struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One value for each of an operator's attributes.
class Attributes {
 public:
  explicit Attributes(std::vector<Value> values = {});
  Attributes(const Attributes& other) : Attributes(other.values_) {}
  Attributes(Attributes&&) = default;
  Attributes& operator=(const Attributes&) = delete;
  Attributes& operator=(Attributes&&) = default;
  ~Attributes() = default;

  const std::vector<Value>& values() const { return values_; }
  const OneopValue* raw() const { return raw_.data(); }
  // Throws if `op` would refuse them whatever its inputs.
  void validate(const OneopSignature& op) const;

 private:
  std::vector<Value> values_;
  std::vector<OneopValue> raw_;
};

// An OneopCall with all of an operator's arguments counted, and its own room for an error.
struct TableCall : OneopCall {
  TableCall(const OneopSignature& called, const Attributes& values);
  TableCall(const TableCall&) = delete;
  TableCall& operator=(const TableCall&) = delete;
  ~TableCall() = default;

  // Calls one of the table's functions. Throws std::invalid_argument for a caller's mistake,
  // OutOfMemory, or std::runtime_error.
  void make(int32_t (*function)(OneopCall*));

  OneopError failure;
};

// Null strides mean row-major. A rank above the limit is kept, for the core to refuse.
OneopTensor make_tensor(const void* data, int32_t dtype, int64_t rank, const int64_t* shape,
                        const int64_t* strides = nullptr);
OneopTensor absent_tensor();
OneopShape shape_of(const OneopTensor& tensor);
bool is_row_major(const OneopTensor& tensor);
int64_t byte_count(const OneopTensor& tensor);

// An output's dtype, for hosts that ask before they know any shape. `inputs` holds the inputs'.
int32_t output_dtype(const OneopSignature& op, const OneopPortInfo& output,
                     const Attributes& attributes, const int32_t* inputs);
// The dtype of an output whose variable has `dtype`.
int32_t output_dtype(const OneopPortInfo& output, int32_t dtype);
// The first required input with this port's dtype variable, or -1.
int binding_input(const OneopSignature& op, const OneopPortInfo& port);

// The input whose new values an output holds, or -1.
int mutated_input(const OneopSignature& op, int output);

// An extent of which a host knows nothing. Whatever is computed from one is unknown too, and
// requirements on it wait for the run.
OneopExtent unknown_extent();

// The outputs for inputs that may have symbolic extents.
std::vector<OneopShape> infer_shapes(const OneopSignature& op, const Attributes& attributes,
                                     const std::vector<OneopShape>& inputs);

// The host sets `inputs`, calls infer(), gives each output its data, and calls run().
struct Call {
  Call(const OneopSignature& called, const Attributes& values) : op(called), attributes(values) {}

  // Checks the arguments, and gives `outputs` their dtypes, shapes and strides.
  void infer();
  // For hosts that change inputs in place. Throws if one of those cannot be.
  void check_mutated() const;
  // Its part that holds for a call on copies too: no element is written twice.
  void check_overlap() const;
  // Whether the kernel could then change an input that it only means to read.
  bool would_overwrite(int input) const;
  int64_t workspace(const OneopContext& context) const;
  void run(const OneopContext& context) const;
  // For hosts that allocate outputs themselves: takes one, if it is what infer() described.
  void adopt(int index, const OneopTensor& given);
  // Inputs left off the end are absent.
  void set_inputs(const std::vector<OneopTensor>& given);
  // set_inputs(), infer(), and adopt() for each output.
  void bind(const std::vector<OneopTensor>& given_inputs,
            const std::vector<OneopTensor>& given_outputs);

  const OneopSignature& op;
  const Attributes& attributes;
  OneopTensor inputs[ONEOP_MAX_TENSORS];
  OneopTensor outputs[ONEOP_MAX_TENSORS];
};

// For a host that has no allocator to lend on the CPU. It gives `context` the call's workspace.
class HeapWorkspace {
 public:
  HeapWorkspace(const Call& call, OneopContext& context);

 private:
  struct Free {
    void operator()(void* memory) const;
  };

  std::unique_ptr<void, Free> memory_;
};

}  // namespace oneop::hosts
