// The temporal shift of TSM (Lin et al., 2019): in a clip of shape [B, T, C, pixels], the first
// `channels` channels come from the next frame, and as many more from the previous one.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Index;
using oneop::Out;
using oneop::Shape;

// Element i of `clip` after the shift. A `direction` of -1 shifts the other way.
template <class T>
ONEOP_FN T shifted(In<T> clip, const Index& i, int64_t channels, int64_t direction) {
  const int64_t step = i[2] < channels ? 1 : i[2] - channels < channels ? -1 : 0;
  const int64_t frame = i[1] + direction * step;
  return frame >= 0 && frame < clip.size(1) ? clip(i[0], frame, i[2], i[3]) : T{};
}

struct TemporalShift {
  int64_t channels = 1;

  static void declare(oneop::Signature<TemporalShift>& op) {
    op.input("x").batch_axes("b").output("y").batch_axes("b");
    op.attribute("channels", &TemporalShift::channels);
  }

  void check() const {
    if (channels < 0) oneop::reject("channels", "0 or more", channels);
  }

  void shapes(const Shape& x, Shape& y) const {
    x.require(x.rank() == 4, "shape [B, T, C, pixels]");
    y = x;
  }

  template <class T>
  ONEOP_FN void at(const Index& i, In<T> x, Out<T> y) const {
    y(i) = shifted<T>(x, i, channels, 1);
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
  void shapes(const Shape& grad_y, Shape& grad_x) const { TemporalShift{}.shapes(grad_y, grad_x); }

  template <class T>
  ONEOP_FN void at(const Index& i, In<T> grad_y, Out<T> grad_x) const {
    grad_x(i) = shifted<T>(grad_y, i, channels, -1);
  }
};
ONEOP_REGISTER("temporal_shift_backward", TemporalShiftBackward);
