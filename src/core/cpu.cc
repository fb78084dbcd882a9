// Chooses the instruction set, once.
#include <oneop/cpu.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace oneop {
namespace {

InstructionSet supported() {
#ifdef __x86_64__
  __builtin_cpu_init();  // this may run before the compiler's own constructor
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
    return wide ? InstructionSet::avx512 : InstructionSet::avx2;
  }
#endif
  return InstructionSet::baseline;
}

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
