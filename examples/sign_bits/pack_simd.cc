// The inner loop of sign_bits. Its name ends in _simd.cc, so it is compiled once for each
// instruction set, each time in another namespace.
#include <oneop/simd.h>

HWY_BEFORE_NAMESPACE();
namespace ONEOP_SIMD {

namespace hn = hwy::HWY_NAMESPACE;

void pack_signs(const float* values, int64_t count, uint8_t* bytes) {
  const hn::ScalableTag<float> d;  // as many floats as a vector holds: 4, 8 or 16
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t i = 0;
  for (; i + 64 <= count; i += 64) {
    uint64_t word = 0;
    for (int64_t bit = 0; bit < 64; bit += lanes)
      word |= hn::BitsFromMask(d, hn::Gt(hn::LoadU(d, values + i + bit), hn::Zero(d))) << bit;
    hwy::CopyBytes<8>(&word, bytes + i / 8);
  }
  for (; i < count; ++i) {
    if (i % 8 == 0) bytes[i / 8] = 0;
    if (values[i] > 0) bytes[i / 8] |= 1U << i % 8;
  }
}

}  // namespace ONEOP_SIMD
HWY_AFTER_NAMESPACE();
