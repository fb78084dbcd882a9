// Copies strided elements to and from dense arrays, and converts half types a vector at a time.
#include "movers.h"

#include <oneop/cpu.h>
#include <oneop/detail/pass.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace oneop::core {
namespace {

// Each of these converts as many whole vectors as there are, and returns how many elements that is.
// A compiler finds the instructions for bfloat16 by itself, but not those for float16.
#ifdef __x86_64__
__attribute__((target("avx512f"))) int64_t with_avx512(const Half* from, float* to, int64_t count) {
  for (int64_t i = 0; i + 16 <= count; i += 16) {
    const __m256i halves = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + i));
    _mm512_storeu_ps(to + i, _mm512_maskz_cvtph_ps(0xFFFF, halves));
  }
  return count & -16;
}

__attribute__((target("avx512f"))) int64_t with_avx512(const float* from, Half* to, int64_t count) {
  for (int64_t i = 0; i + 16 <= count; i += 16) {
    const __m256i halves = _mm512_maskz_cvtps_ph(0xFFFF, _mm512_loadu_ps(from + i), 0);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + i), halves);
  }
  return count & -16;
}

__attribute__((target("f16c"))) int64_t with_f16c(const Half* from, float* to, int64_t count) {
  for (int64_t i = 0; i + 8 <= count; i += 8) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i));
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(halves));
  }
  return count & -8;
}

__attribute__((target("f16c"))) int64_t with_f16c(const float* from, Half* to, int64_t count) {
  for (int64_t i = 0; i + 8 <= count; i += 8) {
    const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(from + i), 0);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i), halves);
  }
  return count & -8;
}

template <class From, class To>
int64_t convert_vectors(const From* from, To* to, int64_t count) {
  if (instruction_set() == InstructionSet::avx512) return with_avx512(from, to, count);
  return instruction_set() == InstructionSet::avx2 ? with_f16c(from, to, count) : 0;
}
#else
int64_t convert_vectors(const Half* from, float* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = bit_cast<__fp16>(from[i].bits);
  return count;
}

int64_t convert_vectors(const float* from, Half* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i].bits = bit_cast<uint16_t>(static_cast<__fp16>(from[i]));
  return count;
}
#endif

template <class From, class To>
void convert(const From* from, To* to, int64_t count) {
  int64_t done = 0;
  if constexpr ((std::is_same_v<From, Half> && std::is_same_v<To, float>) ||
                (std::is_same_v<From, float> && std::is_same_v<To, Half>)) {
    done = convert_vectors(from, to, count);
  }
  if (done == count) return;
  vectorized([=] {
    ONEOP_INDEPENDENT
    for (int64_t i = done; i < count; ++i) detail::copy_element(to[i], To(from[i]));
  });
}

constexpr int64_t kFew = 16;  // elements that are not worth a vector loop

template <class T, class Seen>
void load(void* tensor, int64_t stride, void* array, int64_t count) {
  const T* from = static_cast<const T*>(tensor);
  Seen* to = static_cast<Seen*>(array);
  if (count >= kFew && stride == 1) return convert(from, to, count);
  if (count >= kFew && stride == 0) {
    return vectorized([=, value = Seen(*from)] {
      for (int64_t i = 0; i < count; ++i) to[i] = value;
    });
  }
  for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
}

template <class T, class Seen>
void store(void* tensor, int64_t stride, void* array, int64_t count) {
  const Seen* from = static_cast<const Seen*>(array);
  T* to = static_cast<T*>(tensor);
  if (count >= kFew && stride == 1) return convert(from, to, count);
  for (int64_t i = 0; i < count; ++i) to[i * stride] = from[i];
}

template <class T, class Seen = T>
Mover mover(bool loads) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, Seen>) {
    return load<T, Seen>;
  } else {
    return loads ? load<T, Seen> : store<T, Seen>;
  }
}

Mover choose(DType stored, DType seen, bool loads) {
  if (stored != seen) {
    Mover converting = nullptr;
    AnyType::visit(stored, [&](auto zero) {
      using T = decltype(zero);
      converting = seen == DType::float64 ? mover<T, double>(loads) : mover<T, float>(loads);
    });
    return converting;
  }
  const int size = size_of(stored);
  return size == 1   ? mover<uint8_t>(loads)
         : size == 2 ? mover<uint16_t>(loads)
         : size == 4 ? mover<uint32_t>(loads)
                     : mover<uint64_t>(loads);
}

}  // namespace

Mover loader(DType stored, DType seen) { return choose(stored, seen, true); }
Mover storer(DType stored, DType seen) { return choose(stored, seen, false); }

}  // namespace oneop::core
