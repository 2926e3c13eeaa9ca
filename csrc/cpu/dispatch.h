// The run-time choice of instruction set.
#pragma once

#include <string>
#include <vector>

#include "common/jobs.h"
#include "cpu/team.h"

namespace beoskit::cpu {

struct InstructionSet {
  std::string name;
  void (*run_job)(Team&, const AnyJob&);
};

// The builds that this processor can run, fastest first.
const std::vector<InstructionSet>& usable_instruction_sets();

namespace avx512 {
void run_job(Team& team, const AnyJob& job);
}
namespace avx2 {
void run_job(Team& team, const AnyJob& job);
}
namespace portable {
void run_job(Team& team, const AnyJob& job);
}

}  // namespace beoskit::cpu
