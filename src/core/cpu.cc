// Chooses the instruction set, once.
#include <oneop/cpu.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace oneop {
namespace {

#ifdef __x86_64__

bool has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

// This asks the processor itself, since __builtin_cpu_supports finds nothing in Zig's libraries.
InstructionSet supported() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  if (!has_all(ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return InstructionSet::baseline;

  constexpr unsigned kYmm = 0x06, kZmm = 0xE6;
  unsigned saved = 0;  // the registers that the system keeps for each thread
  asm volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0 || !has_all(saved, kYmm) ||
      !has_all(ebx, bit_AVX2 | bit_BMI | bit_BMI2)) {
    return InstructionSet::baseline;
  }
  const bool wide = has_all(saved, kZmm) &&
                    has_all(ebx, bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW);
  return wide ? InstructionSet::avx512 : InstructionSet::avx2;
}

#else

InstructionSet supported() { return InstructionSet::baseline; }

#endif

InstructionSet choose() {
  const char* limit = std::getenv("ONEOP_ISA");
  if (limit == nullptr || *limit == '\0') return supported();
  for (const auto set : {InstructionSet::baseline, InstructionSet::avx2, InstructionSet::avx512}) {
    if (std::strcmp(limit, name_of(set)) == 0) return std::min(set, supported());
  }
  std::fprintf(stderr, "oneop: ignoring ONEOP_ISA=%s: expected baseline, avx2 or avx512\n", limit);
  return supported();
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet chosen = choose();
  return chosen;
}

#ifdef __x86_64__
bool detail::fused_target() noexcept { return instruction_set() != InstructionSet::baseline; }
#endif

const char* name_of(InstructionSet set) {
  static constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(set)];
}

}  // namespace oneop
