// torchvision's non-maximum suppression. A box is its left, top, right and bottom.
#include <oneop/oneop.h>
#include <oneop/sorting.h>

using namespace oneop;
constexpr int64_t kBlock = 512;

// Each team takes a block of the boxes from `first` on, and tests it against the survivors of the
// block before those. The first team goes on to its own boxes, which settles them.
template <class C>
struct Suppress {
  View<C> boxes;
  View<int> alive;
  float threshold;
  int64_t first;

  template <class Lane>
  ONEOP_FN void operator()(Team<Lane> team, int64_t block) const {
    const int64_t begin = first + block * kBlock, end = min(begin + kBlock, alive.size(0));
    const auto common = [&](auto i, auto j) {
      const auto width = min(boxes(2, i), boxes(2, j)) - max(boxes(0, i), boxes(0, j));
      const auto height = min(boxes(3, i), boxes(3, j)) - max(boxes(1, i), boxes(1, j));
      return max(width, 0) * max(height, 0);
    };
    for (int64_t i = max<int64_t>(first - kBlock, 0); i < (block == 0 ? end : first); ++i) {
      if (alive(i) == 0) continue;
      team.each(end - max(begin, i + 1), [&](Lane step) {
        const Lane j = max(begin, i + 1) + step;
        const auto overlap = common(i, j) / (common(i, i) + common(j, j) - common(i, j));
        alive(j) = where(overlap > threshold, 0, alive(j));
      });
    }
  }
};

struct Nms {
  float threshold = 0;

  static void declare(Signature<Nms>& op) {
    op.input("boxes").shape("n 4").input("scores").shape("n");
    op.output("keep", int64).shape("n").filled(-1).counted_by("count");
    op.output("count", int64).shape("").attribute("threshold", &Nms::threshold).required();
    op.scratch("sorter", "n").scratch("order", "n").scratch("sorted", "4 n").scratch("alive", "n");
  }

  template <class T, class C = Compute<T>>
  void run(const Context& context, In<T> boxes, In<T> scores, Out<int64_t> keep, Out<int64_t> count,
           Sorter sorter, Scratch<int64_t> order, Scratch<C> sorted, Scratch<int> alive) const {
    sorter.argsort(context, scores, order, Order::descending);
    gather_transposed(context, boxes, order, sorted);
    fill(context, alive, 1);
    for (int64_t first = 0; first < scores.size(0); first += kBlock) {
      for_each_team(context, ceil_div(scores.size(0) - first, kBlock), kBlock * kBlock,
                    Suppress<C>{sorted, alive, threshold, first});
    }
    sorter.compact(context, alive, order, keep, count);
  }
};
ONEOP_REGISTER("nms", Nms);
