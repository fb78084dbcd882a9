// Random numbers that depend on a seed and an index alone.
//
// So they are the same on each device, at any number of threads, and in a derived backward kernel.
// The generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Its key is the seed, and
// its counter is index / 4 and then the stream, low words first. Number `index` is word index % 4.
#pragma once

#include <oneop/detail/buffer.h>
#include <oneop/detail/pass.h>
#include <oneop/row.h>

namespace oneop {
namespace detail {

struct Philox {
  uint64_t seed, stream;

  // A Word has 32 bits that count, in 64. multiply(word, factor) makes it the whole product.
  template <class Word, class Multiply>
  ONEOP_FN void mix(Word& a, Word& b, Word& c, Word& d, const Multiply& multiply) const {
    ONEOP_UNROLL
    for (uint32_t round = 0; round < 10; ++round) {
      Word first = a, second = c;
      multiply(first, 0xD2511F53U);
      multiply(second, 0xCD9E8D57U);
      a = second >> 32 ^ b ^ (uint32_t(seed) + round * 0x9E3779B9U);
      c = first >> 32 ^ d ^ (uint32_t(seed >> 32) + round * 0xBB67AE85U);
      b = second;
      d = first;
    }
  }

  // The four numbers among which `index` is.
  ONEOP_FN Values<uint32_t, 4> four(uint64_t index) const {
    uint64_t a = index >> 2, b = index >> 34, c = stream, d = stream >> 32;
    mix(a, b, c, d, [](uint64_t& word, uint64_t factor) { word = uint32_t(word) * factor; });
    return {{uint32_t(a), uint32_t(b), uint32_t(c), uint32_t(d)}};
  }

  ONEOP_FN uint32_t one(uint64_t index) const {
    const Values<uint32_t, 4> words = four(index);
    const uint32_t even = (index & 2) != 0 ? words[2] : words[0];
    const uint32_t odd = (index & 2) != 0 ? words[3] : words[1];
    return (index & 1) != 0 ? odd : even;
  }

  // random.cc: consecutive numbers, in vectors on the CPU.
  void many(uint64_t first, int64_t count, uint32_t* numbers) const;
};

template <class Bits>
ONEOP_FN auto as_fraction(const Bits& bits) {
  return cast<float>(cast<int32_t>(bits >> 8)) * 0x1p-24F;
}

}  // namespace detail

// A uniform number for each column of a row. The CPU draws them all at once, and a GPU as it reads.
class RandomRow {
#if defined(__CUDA_ARCH__) || defined(ONEOP_EMULATE_CUDA)
 public:
  ONEOP_FN RandomRow(const detail::Philox& philox, int64_t first, int64_t /*size*/)
      : philox_(philox), first_(first) {}

  ONEOP_FN float operator[](int64_t column) const {
    return detail::as_fraction(philox_.one(first_ + column));
  }

 private:
  detail::Philox philox_;
  int64_t first_;
#else
 public:
  ONEOP_FN RandomRow(const detail::Philox& philox, int64_t first, int64_t size)
      : drawn_(size * int64_t{sizeof(uint32_t)}) {
    philox.many(first, size, drawn_.data<uint32_t>());
  }

  ONEOP_FN float operator[](int64_t column) const {
    return detail::as_fraction(drawn_.data<uint32_t>()[column]);
  }

 private:
  detail::Buffer drawn_;
#endif
};

class Random {
 public:
  // Each stream of a seed has numbers of its own.
  ONEOP_FN explicit Random(int64_t seed, int64_t stream = 0)
      : philox_{static_cast<uint64_t>(seed), static_cast<uint64_t>(stream)} {}

  // 32 random bits. `index` is an integer, which may differ between lanes.
  template <class Index>
  ONEOP_FN auto bits(const Index& index) const {
    static_assert(std::is_integral_v<detail::NumberOf<Index>>,
                  "oneop: a random number's index is an integer");
    if constexpr (!detail::varies<Index>) {
      return philox_.one(static_cast<uint64_t>(index));
    } else {
      using Target = typename Index::Target;
      if constexpr (std::is_same_v<Index, detail::LaneOf<Target>> && Target::kLanes > 1) {
        detail::LaneArray<uint32_t, Target::kLanes> drawn;
        philox_.many(static_cast<uint64_t>(index.first), Target::kLanes, drawn.at);
        return detail::Pack<uint32_t, Target>::from(drawn.at, index.live);
      } else {
        const auto draw = [&](int64_t own) { return philox_.one(static_cast<uint64_t>(own)); };
        return detail::in_each_lane<uint32_t, Target>(index.live, draw,
                                                      cast<int64_t>(index).lanes());
      }
    }
  }

  // A float from 0 to below 1: the top 24 of those bits, over 2^24.
  template <class Index>
  ONEOP_FN auto uniform(const Index& index) const {
    return detail::as_fraction(bits(index));
  }

  // Those of a row, whose indices are its elements' places in row-major order.
  ONEOP_FN RandomRow along(const Row& row) const {
    return {philox_, row.number() * row.size(), row.size()};
  }

 private:
  detail::Philox philox_;
};

}  // namespace oneop
