// StyleGAN's resampling: put zeros between the pixels, pad, filter, and keep every `down`th.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;
using oneop::Shape;

struct UpFirDn {
  int up = 1, down = 1, before = 0, after = 0;

  static void declare(oneop::Signature<UpFirDn>& op) {
    op.input("x").shape("n c h w").input("filter").shape("p q").output("y").shape("n c row _");
    op.attribute("up", &UpFirDn::up).attribute("down", &UpFirDn::down).batch("n c").over("n c row");
    op.attribute("before", &UpFirDn::before).attribute("after", &UpFirDn::after).differentiable();
  }

  void shapes(const Shape& x, const Shape& filter, Shape& y) const {
    if (up < 1 || down < 1) oneop::reject(up < 1 ? "up" : "down", "1 or more", up < 1 ? up : down);
    for (const int axis : {2, 3}) {
      const auto room = x[axis] * up + before + after - filter[axis - 2];
      filter.require(filter[axis - 2] >= 1, "some taps");
      filter.require(room >= 0, "a size that fits the padded image");
      y[axis] = floor_div(room, down) + 1;
    }
  }

  // Every `up`th tap meets a pixel, and columns that are `up` apart use the same taps.
  template <class T, class Lane>
  ONEOP_FN void at(oneop::Team<Lane> team, int64_t n, int64_t c, int64_t row, In<T> x, In<T> filter,
                   Out<T> y) const {
    const auto first_tap = [&](int64_t at) { return ((before - at * down) % up + up) % up; };
    const int64_t first_p = first_tap(row), top = (row * down + first_p - before) / up;
    for (int64_t phase = 0; phase < oneop::min<int64_t>(up, y.size(3)); ++phase) {
      const int64_t first_q = first_tap(phase), left = (phase * down + first_q - before) / up;
      team.each(oneop::ceil_div(y.size(3) - phase, up), [&](Lane j) {
        oneop::Varying<T, Lane> total = 0;
        for (int64_t q = first_q, s = left; q < filter.size(1); q += up, ++s) {
          for (int64_t p = first_p, r = top; p < filter.size(0); p += up, ++r) {
            total += filter(p, q) * x.or_zero(n, c, r, j * down + s);
          }
        }
        y(n, c, row, j * up + phase) = total;
      });
    }
  }
};
ONEOP_REGISTER("upfirdn", UpFirDn);
