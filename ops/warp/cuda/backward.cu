// The warp's gradients on the GPU, and how they share the workspace.
#include "matrix_gradient.h"
#include "source_gradient.h"

namespace oneop::ops::warp::gpu {
namespace {

// The parts of the workspace, in bytes and in order.
struct Parts {
  int64_t partials, fixed, floats;

  Parts(const Context& context, const Job& job, bool source_wanted, bool matrices_wanted)
      : partials(matrices_wanted ? Tiling(job, job.source).count * int64_t{sizeof(Matrix3)} : 0),
        fixed(source_wanted && context.deterministic() ? (job.source.elements() + 1) * 8 : 0),
        floats(source_wanted && size_of(job.source.dtype) < 4 ? job.source.elements() * 4 : 0) {}
};

}  // namespace

int64_t workspace(const Context& context, const Job& job, bool source_wanted,
                  bool matrices_wanted) {
  const Parts parts(context, job, source_wanted, matrices_wanted);
  return parts.partials + parts.fixed + parts.floats;
}

void backward(const Context& context, const Job& job, const Channels& channels,
              const Gradients& gradients) {
  const bool matrices_wanted = gradients.matrices.data != nullptr;
  if (matrices_wanted) {
    matrix_gradient(context, job, channels, gradients.matrices, context.workspace<Matrix3>());
  }
  if (gradients.source.data == nullptr) return;
  const Parts parts(context, job, true, matrices_wanted);
  char* scratch = context.workspace<char>() + parts.partials;
  source_gradient(context, job, channels, gradients.source,
                  parts.fixed > 0 ? reinterpret_cast<int64_t*>(scratch) : nullptr,
                  parts.floats > 0 ? reinterpret_cast<float*>(scratch + parts.fixed) : nullptr);
}

}  // namespace oneop::ops::warp::gpu
