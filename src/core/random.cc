// Draws consecutive random numbers on the CPU.
#include <oneop/random.h>

#include <algorithm>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace oneop::detail {
namespace {

constexpr int64_t kBatch = 16;

// Calls draw(index, to) for each batch that has some of the numbers. Its index is a multiple of 4.
template <class Draw>
ONEOP_INLINE void in_batches(uint64_t first, int64_t count, uint32_t* numbers, const Draw& draw) {
  for (int64_t start = -static_cast<int64_t>(first % 4); start < count; start += kBatch) {
    const bool whole = start >= 0 && start + kBatch <= count;
    uint32_t spare[kBatch];
    draw(first + start, whole ? numbers + start : spare);
    if (whole) continue;
    const int64_t begin = max<int64_t>(start, 0), end = min(start + kBatch, count);
    std::copy(spare + (begin - start), spare + (end - start), numbers + begin);
  }
}

#ifdef __x86_64__
// A compiler left to itself spends more on shuffles than on the products.
struct BatchInAvx2 {
  using Words = uint64_t __attribute__((vector_size(32)));

  Philox philox;

  __attribute__((target(ONEOP_AVX2))) void operator()(Words& words, uint64_t factor) const {
    words = Words(_mm256_mul_epu32(__m256i(words), __m256i(Words{} + factor)));
  }

  __attribute__((target(ONEOP_AVX2))) void operator()(uint64_t index, uint32_t* to) const {
    const Words indices = index + Words{0, 8, 4, 12};  // the order that the last step undoes
    Words a = indices >> 2, b = indices >> 34, c = Words{} + philox.stream, d = c >> 32;
    philox.mix(a, b, c, d, *this);
    const auto low = __m256i((a & 0xFFFFFFFFU) | b << 32),
               high = __m256i((c & 0xFFFFFFFFU) | d << 32);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm256_unpacklo_epi64(low, high));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + 8), _mm256_unpackhi_epi64(low, high));
  }
};
#endif

}  // namespace

void Philox::many(uint64_t first, int64_t count, uint32_t* numbers) const {
#ifdef __x86_64__
  if (instruction_set() != InstructionSet::baseline) {
    return with_avx2([&] { in_batches(first, count, numbers, BatchInAvx2{*this}); });
  }
#endif
  in_batches(first, count, numbers, [own = *this](uint64_t index, uint32_t* to) {
    for (int64_t k = 0; k < kBatch; k += 4) std::copy_n(own.four(index + k).at, 4, to + k);
  });
}

}  // namespace oneop::detail
