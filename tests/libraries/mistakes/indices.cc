// Mistakes with indices that come from data.
#include "common.h"

namespace {

enum class Mistake {
  none,
  unchecked,
  one_too_far,
  no_wrapping,
  refuses_last,
  narrow_index,
  overwrites,
  races,
};

// x[index], where a negative index counts from the end.
template <Mistake kMistake>
struct Gather {
  using Types = Floats;

  static void declare(Signature<Gather>& op) {
    op.input("x").input("index", oneop::int64).output("y");
  }
  void shapes(const Shape& x, const Shape& index, Shape& y) const {
    require_vector(x);
    require_vector(index);
    y = index;
  }
  void cpu(const Context& /*context*/, In<float> x, In<int64_t> index, Out<float> y) const {
    int64_t end = x.count();
    if (kMistake == Mistake::one_too_far) ++end;
    if (kMistake == Mistake::refuses_last) --end;
    for (int64_t i = 0; i < y.count(); ++i) {
      int64_t at = index(i);
      if (kMistake != Mistake::unchecked && (at < -x.count() || at >= end)) {
        oneop::reject("index", "places in x", at);
      }
      if (at < 0) at = kMistake == Mistake::no_wrapping ? 0 : at + x.count();
      y(i) = x(kMistake == Mistake::narrow_index ? uint16_t(at) : at);
    }
  }
};

// Adds each x to one of seven bins, and leaves out any whose index is no bin.
template <Mistake kMistake>
struct Scatter {
  using Types = Floats;

  static constexpr int64_t kBins = 7;

  static void declare(Signature<Scatter>& op) {
    op.input("x").input("index", oneop::int64).output("y").zeroed();
  }
  void shapes(const Shape& x, const Shape& index, Shape& y) const {
    require_vector(x);
    index.require_like(x, "the shape of x");
    y = {kBins};
  }
  void cpu(const Context& context, In<float> x, In<int64_t> index, Out<float> y) const {
    const int64_t chunk = kMistake == Mistake::races ? 8192 : x.count();
    context.parallel_for(x.count(), chunk, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (index(i) >= kBins || (index(i) < 0 && kMistake != Mistake::unchecked)) continue;
        y(index(i)) = x(i) + (kMistake == Mistake::overwrites ? 0 : y(index(i)));
      }
    });
  }
};

}  // namespace

ONEOP_REGISTER("gather", Gather<Mistake::none>);
ONEOP_REGISTER("gather_unchecked", Gather<Mistake::unchecked>);
ONEOP_REGISTER("gather_one_too_far", Gather<Mistake::one_too_far>);
ONEOP_REGISTER("gather_no_wrapping", Gather<Mistake::no_wrapping>);
ONEOP_REGISTER("gather_refuses_last", Gather<Mistake::refuses_last>);
ONEOP_REGISTER("gather_narrow_index", Gather<Mistake::narrow_index>);
// reference.py declares its indices to be in range.
ONEOP_REGISTER("trusting_gather", Gather<Mistake::unchecked>);
ONEOP_REGISTER("scatter", Scatter<Mistake::none>);
ONEOP_REGISTER("scatter_unchecked", Scatter<Mistake::unchecked>);
ONEOP_REGISTER("scatter_overwrites", Scatter<Mistake::overwrites>);
ONEOP_REGISTER("scatter_races", Scatter<Mistake::races>);
