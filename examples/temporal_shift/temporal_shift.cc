// The temporal shift of TSM (Lin et al., 2019): in a clip of shape [B, T, C, pixels], the first
// `channels` channels come from the next frame, and as many more from the previous one.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

// How many frames later channel c comes from.
ONEOP_FN int64_t shift_of(int64_t c, int64_t channels) {
  return c < channels ? 1 : c - channels < channels ? -1 : 0;
}

struct TemporalShift {
  int64_t channels = 1;

  static void declare(oneop::Signature<TemporalShift>& op) {
    op.input("x").shape("b t c pixels").output("y").shape("b t c pixels").batch("b");
    op.attribute("channels", &TemporalShift::channels);
  }

  void check() const {
    if (channels < 0) oneop::reject("channels", "0 or more", channels);
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t b, int64_t t, int64_t c, Lane pixel, In<T> x, Out<T> y) const {
    y(b, t, c, pixel) = x.or_zero(b, t + shift_of(c, channels), c, pixel);
  }
};
ONEOP_REGISTER("temporal_shift", TemporalShift);

struct TemporalShiftBackward {
  int64_t channels = 1;

  static void declare(oneop::Signature<TemporalShiftBackward>& op) {
    op.backward_of("temporal_shift").input("grad_y").output("grad_x");
    op.attribute("channels", &TemporalShiftBackward::channels);
  }

  void check() const { TemporalShift{channels}.check(); }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t b, int64_t t, int64_t c, Lane pixel, In<T> grad_y, Out<T> grad_x) const {
    grad_x(b, t, c, pixel) = grad_y.or_zero(b, t - shift_of(c, channels), c, pixel);
  }
};
ONEOP_REGISTER("temporal_shift_backward", TemporalShiftBackward);
