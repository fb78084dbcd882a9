// Each operator should give the sum of its input. All but the first have one fault on the GPU.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;
using oneop::Shape;
namespace cuda = oneop::cuda;

enum class Fault { none, no_barrier, plain_add, unwritten_shared, skipped_barrier };

template <Fault kFault>
struct BlockSum {
  struct Shared {
    float parts[cuda::kThreads];
  };

  In<float> x;
  Out<float> sum;

  ONEOP_FN void operator()(const cuda::Block& block, Shared& shared) const {
    const int thread = cuda::thread_index();
    const int64_t i = block.index * cuda::kThreads + thread;
    if (i < x.count() || kFault != Fault::unwritten_shared) {
      shared.parts[thread] = i < x.count() ? x.data[i] : 0;  // a write for every thread
    }
    if (kFault == Fault::skipped_barrier && i >= x.count()) return;
    if (kFault != Fault::no_barrier) cuda::sync_block();
    if (thread != 0) return;
    float total = 0;
    for (const float part : shared.parts) total += part;  // a read of them all
    if (kFault == Fault::plain_add) {
      *sum.data += total;  // shared with other blocks
    } else {
      oneop::atomic_add(sum.data, total);
    }
  }
};

template <Fault kFault>
struct Sum {
  using Types = oneop::Types<float>;

  static void declare(oneop::Signature<Sum>& op) {
    op.input("x").contiguous().output("sum").zeroed().nondeterministic(ONEOP_CUDA);
  }
  void shapes(const Shape& /*x*/, Shape& sum) const { sum = {}; }
#if ONEOP_CUDA_KERNELS
  void cuda(const oneop::Context& context, In<float> x, Out<float> sum) const {
    cuda::launch(context, oneop::ceil_div(x.count(), cuda::kThreads), BlockSum<kFault>{x, sum});
  }
#endif
  void cpu(const oneop::Context& /*context*/, In<float> x, Out<float> sum) const {
    for (int64_t i = 0; i < x.count(); ++i) sum() += x.data[i];
  }
};

ONEOP_REGISTER("sound", Sum<Fault::none>);
ONEOP_REGISTER("no_barrier", Sum<Fault::no_barrier>);
ONEOP_REGISTER("plain_add", Sum<Fault::plain_add>);
ONEOP_REGISTER("unwritten_shared", Sum<Fault::unwritten_shared>);
ONEOP_REGISTER("skipped_barrier", Sum<Fault::skipped_barrier>);
