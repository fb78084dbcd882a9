// Non-maximum suppression of rotated boxes, in the steps of the gallery's nms.cc.
#include <oneop/oneop.h>
#include <oneop/sorting.h>

using namespace oneop;
constexpr int64_t kBlock = 256;

// The rows of the table that has a column for each box, best first. Its sides are halved.
enum Field { kX, kY, kWidth, kHeight, kCos, kSin };

template <class T>
struct Describe {
  In<T> boxes;
  View<int64_t> order;
  View<T> table;

  ONEOP_FN void operator()(int64_t i) const {
    const int64_t box = order(i);
    table(kX, i) = boxes(box, 0);
    table(kY, i) = boxes(box, 1);
    table(kWidth, i) = oneop::abs(boxes(box, 2)) / 2;
    table(kHeight, i) = oneop::abs(boxes(box, 3)) / 2;
    table(kCos, i) = oneop::cos(boxes(box, 4));
    table(kSin, i) = oneop::sin(boxes(box, 4));
  }
};

// How far along the way from `start` to `end` a place is, from 0 to 1.
template <class V>
ONEOP_FN V share(const V& place, const V& start, const V& end) {
  return where(start == end, 0, clamp((place - start) / (end - start), 0, 1));
}

// Push a polygon's outline into an upright box, and it encloses just what the two have in common.
// This is one edge's part of that area: the integral of x dy, with both clamped.
template <class V, class T>
ONEOP_FN V area_beside(const V& x, const V& y, const V& dx, const V& dy, T width, T height) {
  const V low = clamp(y, -height, height), high = clamp(y + dy, -height, height);
  const V start = x + dx * share(low, y, y + dy), end = x + dx * share(high, y, y + dy);
  const V first = clamp(start, -width, width), last = clamp(end, -width, width);
  const V turn = (share(first, start, end) + share(last, start, end)) / 2;
  return (high - low) * (first * turn + last * (1 - turn));
}

// The intersection over union of box i with each of the boxes j, which it turns to i's own axes.
template <class T, class Lane>
ONEOP_FN auto overlap(const View<T>& table, int64_t i, const Lane& j) {
  using V = Varying<T, Lane>;
  const T width = table(kWidth, i), height = table(kHeight, i);
  const auto across = [&](V x, V y) { return x * table(kCos, i) + y * table(kSin, i); };
  const auto down = [&](V x, V y) { return y * table(kCos, i) - x * table(kSin, i); };
  const V right = table(kX, j) - table(kX, i), below = table(kY, j) - table(kY, i);
  const V x = across(right, below), y = down(right, below);
  const V c = across(table(kCos, j), table(kSin, j)), s = down(table(kCos, j), table(kSin, j));
  const V w = table(kWidth, j), h = table(kHeight, j);

  const V ux = w * c, uy = w * s, vx = -h * s, vy = h * c;  // j's half sides
  const V common = area_beside(x - ux - vx, y - uy - vy, 2 * ux, 2 * uy, width, height) +
                   area_beside(x + ux - vx, y + uy - vy, 2 * vx, 2 * vy, width, height) +
                   area_beside(x + ux + vx, y + uy + vy, -2 * ux, -2 * uy, width, height) +
                   area_beside(x - ux + vx, y - uy + vy, -2 * vx, -2 * vy, width, height);
  // Boxes that one of their four axes separates have nothing in common, not even rounding errors.
  const auto meet =
      oneop::abs(x) < width + oneop::abs(ux) + oneop::abs(vx) &&
      oneop::abs(y) < height + oneop::abs(uy) + oneop::abs(vy) &&
      oneop::abs(x * c + y * s) < w + oneop::abs(width * c) + oneop::abs(height * s) &&
      oneop::abs(y * c - x * s) < h + oneop::abs(width * s) + oneop::abs(height * c);
  const V own = 4 * width * height, other = 4 * w * h;
  const V shared = where(meet, clamp(common, 0, min(own, other)), 0);
  return shared / (own + other - shared);
}

// Each team takes a block of the boxes from `first` on, and tests it against the survivors of the
// block before those. The first team goes on to its own boxes, which settles them.
template <class T>
struct SuppressRotated {
  View<T> table;
  View<int> alive;
  float threshold;
  int64_t first;

  template <class Lane>
  ONEOP_FN void operator()(Team<Lane> team, int64_t block) const {
    const int64_t begin = first + block * kBlock, end = min(begin + kBlock, alive.size(0));
    for (int64_t i = max<int64_t>(first - kBlock, 0); i < (block == 0 ? end : first); ++i) {
      if (alive(i) == 0) continue;
      team.each(end - max(begin, i + 1), [&](Lane step) {
        const Lane j = max(begin, i + 1) + step;
        alive(j) = where(overlap(table, i, j) > threshold, 0, alive(j));
      });
    }
  }
};

struct RotatedNms {
  using Types = oneop::Types<float, double>;

  float iou_threshold = 0.5F;

  static void declare(Signature<RotatedNms>& op) {
    op.input("boxes").shape("n 5").input("scores").shape("n");
    op.output("keep", int64).shape("n").filled(-1).counted_by("count");
    op.output("count", int64).shape("").attribute("iou_threshold", &RotatedNms::iou_threshold);
    op.scratch("sorter", "n").scratch("order", "n").scratch("table", "6 n").scratch("alive", "n");
    op.doc("Boxes are (x, y, width, height, radians). Returns the survivors, best first.");
  }

  template <class T>
  void run(const Context& context, In<T> boxes, In<T> scores, Out<int64_t> keep, Out<int64_t> count,
           Sorter sorter, Scratch<int64_t> order, Scratch<T> table, Scratch<int> alive) const {
    sorter.argsort(context, scores, order, Order::descending);
    for_each(context, scores.size(0), 1024, Describe<T>{boxes, order, table});
    fill(context, alive, 1);
    for (int64_t first = 0; first < scores.size(0); first += kBlock) {
      for_each_team(context, ceil_div(scores.size(0) - first, kBlock), 16 * kBlock * kBlock,
                    SuppressRotated<T>{table, alive, iou_threshold, first});
    }
    sorter.compact(context, alive, order, keep, count);
  }
};
ONEOP_REGISTER("rotated_nms", RotatedNms);
