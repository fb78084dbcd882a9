// torchvision's RoIAlign with aligned=True. A box is an image's number, left, top, right, bottom.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

struct RoiAlign {
  oneop::Extent size = 7;
  float scale = 1;
  int samples = 2;

  static void declare(oneop::Signature<RoiAlign>& op) {
    op.input("image").shape("n c h w").input("boxes").shape("k 5").differentiable();
    op.output("y").shape("k c size size").batch("k c").attribute("size", &RoiAlign::size);
    op.attribute("scale", &RoiAlign::scale).attribute("samples", &RoiAlign::samples);
  }

  void check() const {
    if (samples < 1 || samples > 64) oneop::reject("samples", "1 to 64", samples);
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t k, Lane c, int64_t row, int64_t column, In<T> image, In<T> boxes,
                   Out<T> y) const {
    const int64_t n = oneop::cast<int64_t>(boxes(k, 0)), height = image.size(2),
                  width = image.size(3);
    const auto place = [&](int side, int64_t step) {
      const auto start = boxes(k, side) * scale, end = boxes(k, side + 2) * scale;
      return start - 0.5F + (step + 0.5F) * ((end - start) / (y.size(2) * samples));
    };
    const auto pixel = [&](int64_t i, int64_t j) { return image.or_zero(n, c, i, j); };
    oneop::Varying<T, Lane> total = 0;
    for (int p = 0; p < samples; ++p) {
      for (int q = 0; q < samples; ++q) {
        const auto v = place(2, row * samples + p), u = place(1, column * samples + q);
        if (!(v >= -1 && v <= height && u >= -1 && u <= width)) continue;
        const auto top = oneop::clamp(v, 0, height - 1), left = oneop::clamp(u, 0, width - 1);
        const auto i = int64_t(top), j = int64_t(left);
        const auto down = top - i, right = left - j;
        total += (1 - down) * ((1 - right) * pixel(i, j) + right * pixel(i, j + 1));
        total += down * ((1 - right) * pixel(i + 1, j) + right * pixel(i + 1, j + 1));
      }
    }
    y(k, c, row, column) = total / (samples * samples);
  }
};
ONEOP_REGISTER("roi_align", RoiAlign);
