// Faults that ThreadSanitizer finds, on the CPU and on a simulated GPU.
#include <oneop/oneop.h>

#include <algorithm>

using oneop::In;
using oneop::Out;
using oneop::Shape;
namespace cuda = oneop::cuda;

// These give the sum of their input. All but the first have one fault on the GPU.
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

// These count the positive values. Each gives the right count nearly every time, in any order.
enum class Sharing { none, plain_count, static_scratch };

template <Sharing kSharing>
struct Count {
  using Types = oneop::Types<float>;

  static void declare(oneop::Signature<Count>& op) {
    op.input("x").contiguous().output("count", oneop::int64).zeroed();
  }
  void shapes(const Shape& /*x*/, Shape& count) const { count = {}; }
  void cpu(const oneop::Context& context, In<float> x, Out<int64_t> count) const {
    if (kSharing == Sharing::static_scratch) {
      static int64_t scratch;
      scratch = 0;  // shared with other calls
      for (int64_t i = 0; i < x.count(); ++i) scratch += x.data[i] > 0 ? 1 : 0;
      count() = scratch;
      return;
    }
    context.parallel_for(x.count(), 1 << 15, [&](int64_t begin, int64_t end) {
      const int64_t part =
          std::count_if(x.data + begin, x.data + end, [](float v) { return v > 0; });
      if (kSharing == Sharing::plain_count) {
        *count.data += part;  // shared with other tasks
      } else {
        oneop::atomic_add(count.data, part);
      }
    });
  }
};

// A scatter into an Out, where it needs a SumOut.
struct PlainStore {
  using Types = oneop::Types<float>;

  static void declare(oneop::Signature<PlainStore>& op) {
    op.input("x").indexes().input("index", oneop::int64).output("y").zeroed();
  }
  void shapes(const Shape& x, const Shape& index, Shape& y) const {
    x.require(x.rank() == 1, "shape [N]");
    index.require_like(x, "the shape of x");
    y = x;
  }
  ONEOP_FN void at(const oneop::Index& i, In<float> x, In<int64_t> index, Out<float> y) const {
    if (index(i) >= 0 && index(i) < y.count()) y(index(i)) += x(i);  // shared with other indices
  }
};

ONEOP_REGISTER("count", Count<Sharing::none>);
ONEOP_REGISTER("plain_count", Count<Sharing::plain_count>);
ONEOP_REGISTER("static_scratch", Count<Sharing::static_scratch>);
ONEOP_REGISTER("plain_store", PlainStore);
ONEOP_REGISTER("sound", Sum<Fault::none>);
ONEOP_REGISTER("no_barrier", Sum<Fault::no_barrier>);
ONEOP_REGISTER("plain_add", Sum<Fault::plain_add>);
ONEOP_REGISTER("unwritten_shared", Sum<Fault::unwritten_shared>);
ONEOP_REGISTER("skipped_barrier", Sum<Fault::skipped_barrier>);
