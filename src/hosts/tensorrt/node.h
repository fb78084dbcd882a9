// All of a TensorRT plugin that needs none of NVIDIA's headers. plugin.cc only translates.
#pragma once

#include <string>
#include <vector>

#include "../common/run_time.h"

namespace oneop::hosts::tensorrt {

// Files name this as plugin_version. It changes only if a field's meaning does. This and
// is_plugin_dtype() have twins in python/oneop/onnx/_targets.py.
constexpr const char* kPluginVersion = "1";
// The fields that an engine stores: serialize()'s bytes, input_count() as one int32, and
// kRunTimeAttributes if there are any. An engine may lack the second.
constexpr const char* kStateField = "oneop_state";
constexpr const char* kInputCountField = "oneop_input_count";

struct Field {
  enum class Type { int32, int64, float32, text, bytes, other };

  const char* name;
  Type type;
  const void* data;
  int64_t count;
};

// Whether a plugin's tensor can have this dtype.
bool is_plugin_dtype(int32_t dtype);

// An operator with its attributes and its number of inputs. Copies are independent.
//
// A run-time attribute is a shape input, whose values TensorRT shows only while it builds. So such
// a node has one more output, which is empty: its extents are 0 and then those values.
class Node {
 public:
  // From the ONNX parser's fields, or from those that an engine stored. Throws on a bad one.
  Node(const OneopSignature& op, const std::vector<Field>& fields);

  const OneopSignature& op() const { return op_; }
  // The optional inputs after this many are omitted. TensorRT does not say so at each enqueue.
  int input_count() const { return input_count_; }
  void set_input_count(int64_t count);
  int output_count() const { return op_.output_count + (run_time_.empty() ? 0 : 1); }
  const std::string& run_time_names() const { return run_time_names_; }

  // Little-endian: the uint32s 0x706F3121 and 1 (the version), then for each attribute that has a
  // value its name and its items, each after a uint32 length, with a uint32 OneopKind between them.
  std::string serialize() const;

  // Trailing optional inputs may be left out of any list below.
  std::vector<int32_t> output_dtypes(std::vector<int32_t> inputs) const;
  // Whether the last of `dtypes`, which counts inputs and then outputs, suits those before it.
  bool supports(const std::vector<int32_t>& dtypes, int input_count) const;
  // The inputs' dtypes are ignored, since TensorRT does not give them here. `sizes` holds the
  // values of the shape inputs, one after another.
  std::vector<OneopShape> output_shapes(std::vector<OneopShape> inputs,
                                        const std::vector<OneopExtent>& sizes = {}) const;

  void check(const std::vector<OneopTensor>& inputs, std::vector<OneopTensor> outputs) const;
  // For the largest extents of a profile, which need not make a valid call together.
  int64_t workspace(const std::vector<OneopTensor>& inputs, std::vector<OneopTensor> outputs) const;
  void enqueue(const std::vector<OneopTensor>& inputs, std::vector<OneopTensor> outputs,
               void* workspace, void* stream) const;

 private:
  // The attributes, with the run-time ones taken from `sizes`.
  Attributes with_sizes(const std::vector<OneopExtent>& sizes) const;
  // The same, from the extra output, which this removes.
  Attributes take_sizes(std::vector<OneopTensor>& outputs) const;

  const OneopSignature& op_;
  Attributes attributes_;
  int input_count_ = 0;
  std::string run_time_names_;
  std::vector<int> run_time_;
};

}  // namespace oneop::hosts::tensorrt
