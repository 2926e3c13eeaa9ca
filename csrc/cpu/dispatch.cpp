#include "cpu/dispatch.h"

namespace beoskit::cpu {
namespace {

std::vector<InstructionSet> detect() {
  std::vector<InstructionSet> sets;
#ifdef BEOSKIT_WITH_AVX2
  // These mirror the flags in cpu.cmake. The builtin also asks whether the operating system
  // saves the wide registers.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
                        __builtin_cpu_supports("popcnt");
#ifdef BEOSKIT_WITH_AVX512
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                          __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  if (has_avx512) sets.push_back({"avx512", avx512::run_job});
#endif
  if (has_avx2) sets.push_back({"avx2", avx2::run_job});
#endif
  sets.push_back({"portable", portable::run_job});
  return sets;
}

}  // namespace

const std::vector<InstructionSet>& usable_instruction_sets() {
  static const std::vector<InstructionSet> sets = detect();
  return sets;
}

}  // namespace beoskit::cpu
