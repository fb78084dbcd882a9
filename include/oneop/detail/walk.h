// Visits each index of a domain: in tasks on the CPU, and with a thread or a warp on the GPU.
#pragma once

#include <oneop/detail/pass.h>
#include <oneop/lanes.h>

namespace oneop::detail {

// The order in which the CPU takes a domain's indices, and how many a task takes.
struct Walk {
  Layout domain;
  int64_t chunk;
  int axes[ONEOP_MAX_RANK];  // the outermost first

  // Each index costs about `work` elements. Bit n of `shared` is clear if all the indices that
  // differ only on axis n must be in one task.
  Walk(const Layout& indices, int64_t work, uint32_t shared = ~0U);

  Index start(int64_t position) const;
  void advance(Index& index) const {
    for (int i = domain.rank - 1; i >= 0 && ++index.at[axes[i]] == domain.shape[axes[i]]; --i) {
      index.at[axes[i]] = 0;
    }
  }

  // A Position is an Index, or Lanes.
  template <class Position, class Fn>
  void run(int64_t begin, int64_t end, const Fn& fn) const {
    vectorized([&] {
      Index index = start(begin);
      for (int64_t position = begin; position < end; ++position, advance(index)) {
        if constexpr (std::is_same_v<Position, Lanes>) {
          fn(Lanes(index, false));
        } else {
          fn(index);
        }
      }
    });
  }
};

template <class Position, class Fn>
struct PerPosition {
  Fn fn;
  Layout domain;
  int64_t count;

  static constexpr bool kWarps = std::is_same_v<Position, Lanes>;
  static constexpr int kInBlock = kWarps ? cuda::kWarps : cuda::kThreads;
  // A warp's kernel has long loops, which gain more from registers than from further warps.
  static constexpr int kResidentBlocks = kWarps ? 1 : 0;

  ONEOP_FN void operator()(const cuda::Block& block) const {
    const int64_t flat =
        block.index * kInBlock + (kWarps ? cuda::warp_index() : cuda::thread_index());
    if (flat >= count) return;
    const Index index = domain.index(flat, domain.rank);
    if constexpr (kWarps) {
      fn(Lanes(index, true));
    } else {
      fn(index);
    }
  }
};

// Calls fn(position) throughout the domain. On the CPU, task(begin, end) does that for a stretch.
template <class Position, class Fn, class Task>
void visit(const Context& context, const Walk& walk, [[maybe_unused]] const Fn& fn,
           const Task& task) {
  const int64_t count = walk.domain.count();
#if ONEOP_CUDA_KERNELS
  if (context.on_cuda()) {
    using Body = PerPosition<Position, Fn>;
    return cuda::launch(context, ceil_div(count, Body::kInBlock), Body{fn, walk.domain, count});
  }
#endif
  expect_cpu(context);
  context.parallel_for(count, walk.chunk, task);
}

}  // namespace oneop::detail
