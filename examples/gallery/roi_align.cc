// torchvision's RoIAlign with aligned=True. A box is an image's number, left, top, right, bottom.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

struct RoiAlign {
  oneop::Extent size = 7;
  float scale = 1;
  int samples = 2;

  static void declare(oneop::Signature<RoiAlign>& op) {
    op.input("image").shape("n c h w").input("boxes").shape("k 5");
    op.output("y").shape("k c size size").batch("k c").attribute("size", &RoiAlign::size);
    op.attribute("scale", &RoiAlign::scale).attribute("samples", &RoiAlign::samples);
  }

  void check() const {
    if (samples < 1 || samples > 64) oneop::reject("samples", "1 to 64", samples);
  }

  template <class T, class Lane, class C = oneop::Compute<T>>
  ONEOP_FN void at(int64_t k, Lane c, int64_t row, int64_t column, In<T> image, In<T> boxes,
                   Out<T> y) const {
    const int64_t n = oneop::cast<int64_t>(boxes(k, 0));
    const C height = image.size(2), width = image.size(3), steps = y.size(2) * samples;
    const C left = boxes(k, 1) * scale - C(0.5), across = (boxes(k, 3) - boxes(k, 1)) * scale / steps;
    const C top = boxes(k, 2) * scale - C(0.5), down = (boxes(k, 4) - boxes(k, 2)) * scale / steps;
    oneop::Varying<T, Lane> total = 0;
    for (int p = 0; p < samples; ++p) {
      for (int q = 0; q < samples; ++q) {
        C v = top + (row * samples + p + C(0.5)) * down;
        C u = left + (column * samples + q + C(0.5)) * across;
        if (!(v >= -1 && v <= height && u >= -1 && u <= width)) continue;
        v = oneop::clamp(v, 0, height - 1), u = oneop::clamp(u, 0, width - 1);
        const int64_t i = v, j = u;
        const auto line = [&](int64_t r) {
          return (1 - (u - j)) * image.or_zero(n, c, r, j) + (u - j) * image.or_zero(n, c, r, j + 1);
        };
        total += (1 - (v - i)) * line(i) + (v - i) * line(i + 1);
      }
    }
    y(k, c, row, column) = total / C(samples * samples);
  }
};
ONEOP_REGISTER("roi_align", RoiAlign);
