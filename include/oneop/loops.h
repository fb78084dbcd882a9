// Loops that the toolkit threads and vectorises on the CPU, and launches on the GPU.
//
// The function passed to them is a struct whose operator() is const and ONEOP_FN.
#pragma once

#include <oneop/detail/driver.h>
#include <oneop/lanes.h>
#include <oneop/team.h>

namespace oneop {
namespace detail {

// Calls fn(lanes, on_gpu) for each index of the domain.
template <class Fn>
struct PerLanes {
  static constexpr int kThreads = cuda::kLanes;
  static constexpr bool kHasLoops = true;

  Fn fn;
  Layout domain;

  ONEOP_FN void on_gpu(int64_t number, const Crew& crew) const {
    fn(Lanes(domain.index(number, domain.rank), crew), true);
  }

  void on_cpu(const Stretch& stretch) const {
    vectorized([&] {
      const auto& local = fn.for_stretch(stretch);
      stretch.for_each([&](const Index& i) { local(Lanes(i, Crew()), false); });
    });
  }
};

template <class Fn>
struct WithOwnTensors {
  Fn fn;

  const WithOwnTensors& for_stretch(const Stretch& /*stretch*/) const { return *this; }
  ONEOP_FN void operator()(const Lanes& lanes, bool /*on_gpu*/) const { fn(lanes); }
};

template <class Fn>
struct PerTeam {
  static constexpr int kThreads = 0;
  static constexpr bool kHasLoops = true;

  Fn fn;

  ONEOP_FN void on_gpu(int64_t number, const Crew& crew) const {
    Caller caller{true};
    fn(Team<LaneOf<GpuThread>>(crew, caller), number);
  }

  void on_cpu(const Stretch& stretch) const {
    with_target<float>([&](auto target) {
      const Fn local = fn;  // no store can alias it, so its members stay in registers
      Caller caller{false};
      const Team<LaneOf<decltype(target)>> team(Crew(), caller);
      for (int64_t number = stretch.begin; number < stretch.end; ++number) local(team, number);
    });
  }
};

}  // namespace detail

// Calls fn(i) for each i in [0, count). On the CPU a thread takes `chunk` of them at a time.
template <class Fn>
void for_each(const Context& context, int64_t count, int64_t chunk, const Fn& fn) {
#if ONEOP_CUDA_KERNELS
  if (context.on_cuda()) return cuda::for_each(context, count, fn);
#endif
  detail::expect_cpu(context);
  context.parallel_for(count, chunk, [&](int64_t begin, int64_t end) {
    vectorized([&] {
      for (int64_t i = begin; i < end; ++i) fn(i);
    });
  });
}

// Calls fn(lanes) for each index of `shape`. Each call does the work of about `work` elements,
// which tells the CPU how many to give a thread at a time.
template <int kRank, class Fn>
void for_each_lanes(const Context& context, const int64_t (&shape)[kRank], int64_t work,
                    const Fn& fn) {
  static_assert(kRank <= ONEOP_MAX_RANK, "oneop: an index has at most 8 coordinates");
  detail::Domain domain{{kRank, {}, {}}};
  for (int axis = 0; axis < kRank; ++axis) domain.indices.shape[axis] = shape[axis];
  domain.elements = domain.indices.count() * max<int64_t>(work, 1);
  detail::drive(detail::Plan(context, domain),
                detail::PerLanes<detail::WithOwnTensors<Fn>>{{fn}, domain.indices},
                domain.indices.count());
}

// Calls fn(team, i) for each i in [0, count), where fn is a template in its team's Lane. Each call
// does the work of about `work` elements.
template <class Fn>
void for_each_team(const Context& context, int64_t count, int64_t work, const Fn& fn) {
  if (count <= 0) return;
  const detail::Domain domain{{1, {count}, {}}, count * max<int64_t>(work, 1)};
  detail::drive(detail::Plan(context, domain), detail::PerTeam<Fn>{fn}, count,
                detail::team_threads(work));
}

// One pass over several tensors. fn takes Values<T, kIn>, an element of each input, and returns
// Values<T, kOut>. The inputs broadcast to the outputs' one shape. Absent outputs are skipped.
template <class T, int kOut, int kIn, class Fn>
void map(const Context& context, const Out<T> (&outputs)[kOut], const In<T> (&inputs)[kIn],
         const Fn& fn) {
  static_assert(8 % sizeof(T) == 0, "oneop: map() takes elements of 1, 2, 4 or 8 bytes");
  Tensor tensors[kOut + kIn];
  const auto describe = [](Tensor& tensor, const auto& view) {
    static_cast<Layout&>(tensor) = view;
    tensor.data = const_cast<T*>(view.data);
    tensor.dtype = detail::moved_as<T>;
  };
  for (int k = 0; k < kOut; ++k) describe(tensors[k], outputs[k]);
  for (int k = 0; k < kIn; ++k) describe(tensors[kOut + k], inputs[k]);
  detail::pass<T, T, kOut, kIn>(context, tensors, fn);
}

}  // namespace oneop
