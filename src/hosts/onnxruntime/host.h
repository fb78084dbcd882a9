// What the parts of the ONNX Runtime host share.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <stdexcept>

#include "../common/run_time.h"

namespace oneop::hosts::onnxruntime {

// The oldest release served. Asking for no more than this lets one file load in all later ones.
constexpr uint32_t kApiVersion = 20;

// One operator on one provider, for one choice of the dtypes that decide its outputs' dtypes.
struct CustomOp : OrtCustomOp {
  const OrtApi* api;
  const OneopSignature* op;
  const char* type;
  OneopDevice device;
  // The inputs, then room for run-time attributes. 0 admits every dtype, and leaves the check to
  // the core.
  std::vector<int32_t> input_types;
  std::vector<int32_t> output_types;
};

inline const CustomOp& custom(const OrtCustomOp* base) {
  return *static_cast<const CustomOp*>(base);
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// Releases a status, and says whether it meant success.
inline bool worked(const OrtApi& api, OrtStatus* status) {
  return Owned<OrtStatus>(status, api.ReleaseStatus) == nullptr;
}

inline void succeed(const OrtApi& api, OrtStatus* status) {
  const Owned<OrtStatus> owned(status, api.ReleaseStatus);
  if (owned) throw std::runtime_error(api.GetErrorMessage(status));
}

// Runs fn, and turns an exception into a status.
template <class Fn>
OrtStatus* guarded(const OrtApi& api, const Fn& fn) noexcept {
  try {
    fn();
    return nullptr;
  } catch (const std::invalid_argument& problem) {
    return api.CreateStatus(ORT_INVALID_ARGUMENT, problem.what());
  } catch (const std::exception& problem) {
    return api.CreateStatus(ORT_FAIL, problem.what());
  }
}

// kernel.cc
OrtStatus* create_kernel(const OrtCustomOp* base, const OrtApi* api, const OrtKernelInfo* info,
                         void** kernel);
OrtStatus* compute(void* kernel, OrtKernelContext* context);
void destroy_kernel(void* kernel);

// shapes.cc
OrtStatus* infer_outputs(const OrtCustomOp* base, OrtShapeInferContext* context);
bool has_chosen_dtype(const OneopSignature& op);

}  // namespace oneop::hosts::onnxruntime
