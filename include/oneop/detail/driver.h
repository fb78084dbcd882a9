// Runs a planned kernel: in tasks on the CPU, and on the GPU with a crew of threads for each call.
//
// A Body has on_cpu(stretch) and on_gpu(number, crew). Its kThreads is the size of
// a crew, or 0 if each call of drive() chooses a warp or a block. Its kHasLoops says whether a call
// is likely to be long.
#pragma once

#include <oneop/detail/crew.h>
#include <oneop/detail/pass.h>
#include <oneop/detail/plan.h>

namespace oneop::detail {

// Only a crew that may be a whole block needs shared memory.
template <int kThreads>
struct CrewMemory {};
template <>
struct CrewMemory<0> {
  using Shared = Crew::Scratch;
};

template <class Body>
struct PerCall : CrewMemory<Body::kThreads> {
  // A kernel with loops gains more from registers than from further warps. Left to choose, nvcc
  // spills a few to make room for those. A body that knows better declares its own number.
  static constexpr int kResidentBlocks =
      max(cuda::detail::resident_blocks<Body>, Body::kHasLoops ? 1 : 0);

  Body body;
  int64_t calls;
  int threads;

  ONEOP_FN void operator()(const cuda::Block& block, uint64_t* scratch = nullptr) const {
    const int crew = Body::kThreads != 0 ? Body::kThreads : threads;
    const int64_t number = crew == 1 ? block.index * cuda::kThreads + cuda::thread_index()
                           : crew == cuda::kLanes ? block.index * cuda::kWarps + cuda::warp_index()
                                                  : block.index;
    if (number < calls) body.on_gpu(number, Crew(crew, scratch));
  }
};

// `calls` and `threads` are the GPU's: how many crews there are, and how large each is.
template <class Body>
void run_calls(const Plan& plan, const Body& body, [[maybe_unused]] int64_t calls,
               [[maybe_unused]] int threads) {
#if ONEOP_CUDA_KERNELS
  if (plan.context().on_cuda()) {
    const int64_t blocks = ceil_div(calls, cuda::kThreads / threads);
    return cuda::launch(plan.context(), blocks, PerCall<Body>{{}, body, calls, threads});
  }
#endif
  expect_cpu(plan.context());
  const auto task = [](const void* self, const Stretch& stretch) {
    static_cast<const Body*>(self)->on_cpu(stretch);
  };
  plan.run_on_cpu(task, &body);
}

// The same, with what the plan does before and after.
template <class Body>
void drive(const Plan& plan, const Body& body, int64_t calls, int threads = Body::kThreads) {
  plan.start();
  run_calls(plan, body, calls, threads);
  plan.finish();
}

}  // namespace oneop::detail
