// Operators whose inputs' shapes depend on one another. The formulas only touch every axis.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Index;
using oneop::Out;
using oneop::Shape;
using oneop::Signature;

// The shapes of deformable attention: ranks 2 to 6, seven free extents and a constant one.
struct Attend {
  using Types = oneop::Types<float>;

  static void declare(Signature<Attend>& op) {
    op.input("value").input("levels").input("locations").input("weights").output("y");
  }
  void shapes(const Shape& value, const Shape& levels, const Shape& locations, const Shape& weights,
              Shape& y) const {
    value.require(value.rank() == 4, "shape [B, S, H, D]");
    value.require(value[1] > 0, "a position to sample");
    levels.require_like({levels[0], 2}, "shape [L, 2]");
    locations.require_like({value[0], locations[1], value[2], levels[0], locations[4], 2},
                           "shape [B, Q, H, L, P, 2]");
    weights.require_like({value[0], locations[1], value[2], levels[0], locations[4]},
                         "shape [B, Q, H, L, P]");
    y = {value[0], locations[1], value[2], value[3]};
  }
  ONEOP_FN void at(const Index& i, In<float> value, In<float> levels, In<float> locations,
                   In<float> weights, Out<float> y) const {
    float sum = 0;
    for (int64_t l = 0; l < levels.size(0); ++l) {
      for (int64_t p = 0; p < weights.size(4); ++p) {
        sum +=
            weights(i[0], i[1], i[2], l, p) * locations(i[0], i[1], i[2], l, p, 1) * levels(l, 0);
      }
    }
    y(i) = sum * value(i[0], value.size(1) - 1, i[2], i[3]);
  }
};
ONEOP_REGISTER("attend", Attend);

// The shapes of a selective scan: an input of either of two ranks, a divisor, and optional inputs.
struct SelectiveScan {
  using Types = oneop::Types<float, double>;

  static void declare(Signature<SelectiveScan>& op) {
    op.input("u").input("a").input("b").input("skip").optional().input("state").optional();
    op.output("y");
  }
  void shapes(const Shape& u, const Shape& a, const Shape& b, const Shape& skip, const Shape& state,
              Shape& y) const {
    u.require(u.rank() == 3, "shape [B, D, L]");
    a.require_like({u[1], a[1]}, "shape [D, N]");
    if (b.rank() == 4) {
      b.require_like({u[0], b[1], a[1], u[2]}, "shape [B, G, N, L]");
      b.require(floor_div(u[1], b[1]) * b[1] == u[1], "a G that divides D");
    } else {
      b.require_like({u[0], a[1], u[2]}, "shape [B, N, L] or [B, G, N, L]");
    }
    if (skip.present()) skip.require_like({u[1]}, "shape [D]");
    if (state.present()) state.require_like({u[0], u[1], a[1]}, "shape [B, D, N]");
    y = u;
  }
  template <class T>
  ONEOP_FN void at(const Index& i, In<T> u, In<T> a, In<T> b, In<T> skip, In<T> state,
                   Out<T> y) const {
    T sum = skip.present() ? skip(i[1]) : 0;
    for (int64_t n = 0; n < a.size(1); ++n) {
      const int64_t group = i[1] * b.size(1) / u.size(1);
      sum += a(i[1], n) * (b.rank == 4 ? b(i[0], group, n, i[2]) : b(i[0], n, i[2]));
      if (state.present()) sum += state(i[0], i[1], n);
    }
    y(i) = sum * u(i);
  }
};
ONEOP_REGISTER("selective_scan", SelectiveScan);

// A first input that no listed shape suits, a product, a bound, and an attribute that sets a rank.
struct Project {
  using Types = oneop::Types<float>;

  bool batched = false;

  static void declare(Signature<Project>& op) {
    op.input("x").input("weight").output("y").attribute("batched", &Project::batched);
  }
  void shapes(const Shape& x, const Shape& weight, Shape& y) const {
    weight.require(weight.rank() == 3, "shape [H, D, M]");
    weight.require(floor_div(weight[1], 8) * 8 == weight[1], "a D that is a multiple of 8");
    weight.require(weight[1] <= 40, "a D of at most 40");
    x.require(x.rank() == (batched ? 3 : 2), "shape [N, H * D + 1], after B if batched");
    x.require(x[-1] - 1 == weight[0] * weight[1], "H * D + 1 columns");
    y = x;
    y[-1] = weight[2];
  }
  ONEOP_FN void at(const Index& i, In<float> x, In<float> weight, Out<float> y) const {
    const int64_t depth = weight.size(1);
    float sum = 0;
    for (int64_t k = 0; k < weight.size(0) * depth; ++k) {
      sum +=
          (batched ? x(i[0], i[1], k) : x(i[0], k)) * weight(k / depth, k % depth, i[y.rank - 1]);
    }
    y(i) = sum;
  }
};
ONEOP_REGISTER("project", Project);

// A write to the end of a cache, which must have room. Its error names an input for an attribute.
struct Append {
  using Types = oneop::Types<float>;

  int spare = 0;

  static void declare(Signature<Append>& op) {
    op.input("cache").input("fresh").output("y").attribute("spare", &Append::spare).required();
  }
  void shapes(const Shape& cache, const Shape& fresh, Shape& y) const {
    cache.require(cache.rank() == 3, "shape [B, S, D]");
    fresh.require_like({cache[0], fresh[1], cache[2]}, "shape [B, T, D]");
    cache.require(spare > 1, "at least two spare positions");
    cache.require(fresh[1] + spare <= cache[1], "room for T positions and the spare ones");
    y = cache;
  }
  ONEOP_FN void at(const Index& i, In<float> cache, In<float> fresh, Out<float> y) const {
    const int64_t position = i[1] - (cache.size(1) - fresh.size(1));
    y(i) = position < 0 ? cache(i) : fresh(i[0], position, i[2]);
  }
};
ONEOP_REGISTER("append", Append);
