// One call of a derived backward operator, seen as a call of its forward.
#pragma once

#include <oneop/detail/plan.h>
#include <oneop/detail/reverse/frame.h>

namespace oneop::detail {

// The backward operator takes the outputs' gradients, or their winners, and then the inputs. It
// gives the gradients of the inputs. Tensor numbers here are the forward's.
class ReversedCall {
 public:
  ReversedCall(const Definition& backward, const OneopValue* values, const Context& context,
               Tensor* tensors, Workspace& workspace);

  const Definition& forward() const { return *backward_.derived_from; }
  // Where these lie among the backward operator's tensors, or -1.
  int values_at(size_t n) const { return values_at_[n]; }
  int gradient_at(size_t n) const { return gradient_at_[n]; }
  // An input, or an output's gradient. An output with none is scratch memory, or has no data.
  Tensor values(size_t n) const;
  // It has no data unless it is wanted.
  Tensor gradient(size_t n) const;
  std::vector<Tensor> all_values() const;
  // The set of the backward operator's outputs.
  uint64_t gradients() const;
  // Those whose input the kernel takes as a Tensor.
  uint64_t gradients_of_tensors() const;

  // An element that is assigned to twice would give its gradient to both values. Since each is
  // assigned to at least once, a count tells.
  int64_t* start_counting();
  int64_t most_assigned() const;
  void expect_single_assignments() const;

 private:
  const Definition& backward_;
  const Context& context_;
  const Tensor* tensors_;
  int values_at_[2 * ONEOP_MAX_TENSORS], gradient_at_[2 * ONEOP_MAX_TENSORS];
  std::vector<Tensor> outputs_;  // empty if each has a gradient
  int64_t assigned_on_cpu_ = 0;
  int64_t* assigned_ = &assigned_on_cpu_;
};

struct ExpectAtMost {
  const int64_t* count;
  int64_t most;

  ONEOP_FN void operator()(int64_t /*thread*/) const {
    Caller{true}.require(*count <= most, "the kernel assigns to an element of an output twice");
  }
};

// Calls run(count), which adds up the kernel's assignments there.
template <class Fn>
void with_single_assignments(ReversedCall& call, [[maybe_unused]] const Context& context,
                             const Fn& run) {
  int64_t* const assigned = call.start_counting();
  run(assigned);
#if ONEOP_CUDA_KERNELS
  if (context.on_cuda())
    return cuda::for_each(context, 1, ExpectAtMost{assigned, call.most_assigned()});
#endif
  call.expect_single_assignments();
}

}  // namespace oneop::detail
