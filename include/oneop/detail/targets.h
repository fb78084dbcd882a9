// What runs a kernel's lanes: the vector registers of each processor, or one lane at a time.
//
// A target has kLanes lanes, in one or more registers. The few instructions that compilers do not
// choose by themselves are assembly, since many releases of nvcc cannot read GCC's <immintrin.h>.
#pragma once

#include <oneop/cpu.h>
#include <oneop/dtype.h>

#include <utility>

namespace oneop::detail {

enum class Relation { less, at_most, equal, unequal };

// A GPU thread is one lane. So is the CPU in a build for a sanitizer, which then sees each access.
template <bool kGpu>
struct OneLane {
  static constexpr int kLanes = 1;
  static constexpr bool kOnGpu = kGpu;
  static constexpr bool kMasks = false;

  template <class T>
  using Register = T;

  template <class T>
  static ONEOP_FN void broadcast(T& result, T value) {
    result = value;
  }
  template <Relation kRelation, class M, class T>
  static ONEOP_FN void compare(M& holds, T a, T b) {
    holds = -M(kRelation == Relation::less      ? a < b
               : kRelation == Relation::at_most ? a <= b
                                                : (a == b) == (kRelation == Relation::equal));
  }
  template <class T, class M>
  static ONEOP_FN void select(T& result, M holds, T a, T b) {
    result = holds != 0 ? a : b;
  }
  static ONEOP_FN uint32_t bits(int32_t holds) { return holds != 0 ? 1 : 0; }
};

using GpuThread = OneLane<true>;

// The most lanes that any target has, as many as a warp.
constexpr int kMostLanes = 32;

#if defined(__CUDA_ARCH__) || defined(ONEOP_PLAIN_LOOPS) || (!defined(__clang__) && __GNUC__ < 9)

// Calls fn(target), compiled for this processor's. Its lanes are to compute in C.
template <class C, class Fn>
void with_target(const Fn& fn) {
  vectorized([&] { fn(OneLane<false>{}); });
}
template <class C, class Fn>
void with_common_target(const Fn& fn) {
  with_target<C>(fn);
}

#else

#ifdef __CUDACC__
#define ONEOP_PRIMITIVE static __host__ __device__ ONEOP_INSTRUCTIONS
#else
#define ONEOP_PRIMITIVE static ONEOP_INSTRUCTIONS
#endif

template <class T, int kBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));  // NOLINT(*-use-using): GCC needs a typedef
};

// kBytes of memory, as an operand of assembly.
template <int kBytes, class T>
ONEOP_FN auto& bytes_at(T* address) {
  using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
  return *reinterpret_cast<Byte(*)[kBytes]>(address);
}

// NEON, or SSE2.
#define ONEOP_INSTRUCTIONS
struct Baseline {
  static constexpr bool kOnGpu = false;
  // Whether load() and store() take a mask, and leave alone the memory of the other lanes.
  static constexpr bool kMasks = false;

  template <class T>
  using Register = typename VectorOf<T, 16>::Type;

#include <oneop/detail/registers.h>

  // Bit n is set if the comparison holds in lane n.
  ONEOP_PRIMITIVE uint32_t bits(const Register<int32_t>& holds) {
    const Register<int32_t> own = holds & Register<int32_t>{1, 2, 4, 8};
    return own[0] | own[1] | own[2] | own[3];
  }

  template <class T>
  ONEOP_PRIMITIVE void widen(Register<float>& result, const T* from) {
    typename VectorOf<uint16_t, 8>::Type halves;
    memcpy(&halves, from, sizeof halves);
    if constexpr (std::is_same_v<T, BFloat16>) {
      result = Register<float>(__builtin_convertvector(halves, Register<uint32_t>) << 16);
    } else {
#ifdef __aarch64__
      asm("fcvtl %0.4s, %1.4h" : "=w"(result) : "w"(halves));
#else
      result = Register<float>{from[0], from[1], from[2], from[3]};
#endif
    }
  }

  template <class T>
  ONEOP_PRIMITIVE void narrow(T* to, const Register<float>& value) {
    typename VectorOf<uint16_t, 8>::Type halves;
    if constexpr (std::is_same_v<T, BFloat16>) {
      Register<uint32_t> rounded;
      round_to_bfloat16(rounded, value);
      halves = __builtin_convertvector(rounded, decltype(halves));
    } else {
#ifdef __aarch64__
      asm("fcvtn %0.4h, %1.4s" : "=w"(halves) : "w"(value));
#else
      for (int lane = 0; lane < 4; ++lane) halves[lane] = Half(value[lane]).bits;
#endif
    }
    memcpy(static_cast<void*>(to), &halves, sizeof halves);
  }
};
#undef ONEOP_INSTRUCTIONS

#ifdef __x86_64__

#define ONEOP_INSTRUCTIONS __attribute__((target(ONEOP_AVX2)))
struct Avx2 {
  static constexpr bool kOnGpu = false;
  static constexpr bool kMasks = false;  // it has none for 16 bits, and AMD's stores are slow

  template <class T>
  using Register = typename VectorOf<T, 32>::Type;

#include <oneop/detail/registers.h>

  ONEOP_PRIMITIVE uint32_t bits(const Register<int32_t>& holds) {
    uint32_t result;
    asm("vmovmskps %1, %0" : "=r"(result) : "x"(holds));
    return result;
  }

  ONEOP_PRIMITIVE void widen(Register<float>& result, const Half* from) {
    asm("vcvtph2ps %1, %0" : "=x"(result) : "m"(bytes_at<16>(from)));
  }
  ONEOP_PRIMITIVE void widen(Register<float>& result, const BFloat16* from) {
    Register<uint32_t> low;
    asm("vpmovzxwd %1, %0" : "=x"(low) : "m"(bytes_at<16>(from)));
    result = Register<float>(low << 16);
  }

  ONEOP_PRIMITIVE void narrow(Half* to, const Register<float>& value) {
    asm("vcvtps2ph $0, %1, %0" : "=m"(bytes_at<16>(to)) : "x"(value));
  }
  ONEOP_PRIMITIVE void narrow(BFloat16* to, const Register<float>& value) {
    Register<uint32_t> halves;
    round_to_bfloat16(halves, value);
    asm("vpackusdw %0, %0, %0\n vpermq $8, %0, %0" : "+x"(halves));
    memcpy(static_cast<void*>(to), &halves, 16);
  }
};
#undef ONEOP_INSTRUCTIONS

#define ONEOP_INSTRUCTIONS __attribute__((target(ONEOP_AVX512)))
struct Avx512 {
  static constexpr bool kOnGpu = false;
  static constexpr bool kMasks = true;

  template <class T>
  using Register = typename VectorOf<T, 64>::Type;

#include <oneop/detail/registers.h>

  ONEOP_PRIMITIVE uint32_t bits(const Register<int32_t>& holds) {
    uint16_t result;
    asm("vpmovd2m %1, %0" : "=k"(result) : "v"(holds));
    return result;
  }

  ONEOP_PRIMITIVE void widen(Register<float>& result, const Half* from) {
    asm("vcvtph2ps %1, %0" : "=v"(result) : "m"(bytes_at<32>(from)));
  }
  ONEOP_PRIMITIVE void widen(Register<float>& result, const BFloat16* from) {
    Register<uint32_t> low;
    asm("vpmovzxwd %1, %0" : "=v"(low) : "m"(bytes_at<32>(from)));
    result = Register<float>(low << 16);
  }

  // The lanes that are not among `lanes` get zero. AMD's processors prefetch nothing for a masked
  // load. Apart from it, a prefetch would outlive a load that nothing uses.
  template <class R, class T>
  ONEOP_PRIMITIVE void load(R& result, const T* from, uint16_t lanes) {
    if constexpr (std::is_same_v<T, Half>) {
      asm("prefetcht0 %1\n vcvtph2ps %1, %0%{%2%}%{z%}"
          : "=v"(result)
          : "m"(bytes_at<32>(from)), "Yk"(lanes));
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      Register<uint32_t> low;
      asm("prefetcht0 %1\n vpmovzxwd %1, %0%{%2%}%{z%}"
          : "=v"(low)
          : "m"(bytes_at<32>(from)), "Yk"(lanes));
      result = R(low << 16);
    } else if constexpr (sizeof(T) == 4) {
      asm("prefetcht0 %1\n vmovups %1, %0%{%2%}%{z%}"
          : "=v"(result)
          : "m"(bytes_at<64>(from)), "Yk"(lanes));
    } else {
      asm("prefetcht0 %1\n vmovupd %1, %0%{%2%}%{z%}"
          : "=v"(result)
          : "m"(bytes_at<64>(from)), "Yk"(lanes));
    }
  }

  template <class R, class T>
  ONEOP_PRIMITIVE void store(T* to, const R& value, uint16_t lanes) {
    if constexpr (std::is_same_v<T, Half>) {
      asm("vcvtps2ph $0, %1, %0%{%2%}" : "+m"(bytes_at<32>(to)) : "v"(value), "Yk"(lanes));
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      Register<uint32_t> rounded;
      round_to_bfloat16(rounded, value);
      asm("vpmovdw %1, %0%{%2%}" : "+m"(bytes_at<32>(to)) : "v"(rounded), "Yk"(lanes));
    } else if constexpr (sizeof(T) == 4) {
      asm("vmovups %1, %0%{%2%}" : "+m"(bytes_at<64>(to)) : "v"(value), "Yk"(lanes));
    } else {
      asm("vmovupd %1, %0%{%2%}" : "+m"(bytes_at<64>(to)) : "v"(value), "Yk"(lanes));
    }
  }
};
#undef ONEOP_INSTRUCTIONS

#endif  // __x86_64__
#undef ONEOP_PRIMITIVE

// The lanes fill several registers, so that the work which they share is done seldom, and so that
// one register's latency hides another's.
template <class Instructions, int kCount>
struct Vectors : Instructions {
  static constexpr int kLanes = kCount;
};

template <class C>
constexpr int kLanesOf = sizeof(C) == 8 ? kMostLanes / 2 : kMostLanes;

template <class C, class Fn>
void with_target(const Fn& fn) {
#ifdef __x86_64__
  if (instruction_set() == InstructionSet::avx512) {
    return with_avx512([&] { fn(Vectors<Avx512, kLanesOf<C> >{}); });
  }
  if (instruction_set() == InstructionSet::avx2) {
    return with_avx2([&] { fn(Vectors<Avx2, kLanesOf<C> >{}); });
  }
#endif
  with_baseline([&] { fn(Vectors<Baseline, kLanesOf<C> / 2>{}); });
}

// The same for a derived kernel, which takes longer to compile. Doubles have one kind of vector,
// and x86 processors with neither kind take a lane at a time.
template <class C, class Fn>
void with_common_target(const Fn& fn) {
#ifdef __x86_64__
  if constexpr (sizeof(C) < 8) {
    if (instruction_set() == InstructionSet::avx512) {
      return with_avx512([&] { fn(Vectors<Avx512, kLanesOf<C> >{}); });
    }
  }
  if (instruction_set() != InstructionSet::baseline) {
    return with_avx2([&] { fn(Vectors<Avx2, kLanesOf<C> >{}); });
  }
  with_baseline([&] { fn(OneLane<false>{}); });
#else
  with_target<C>(fn);
#endif
}

#endif

}  // namespace oneop::detail
