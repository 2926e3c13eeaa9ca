// Compiled once for each instruction set, with BEOSKIT_ISA naming it.
#include "cpu/basis.h"
#include "cpu/curvature.h"
#include "cpu/descend.h"
#include "cpu/dispatch.h"
#include "cpu/forward.h"
#include "cpu/gradient.h"
#include "cpu/group_sums.h"
#include "cpu/halfspace.h"
#include "cpu/hessian.h"
#include "cpu/mask_product.h"
#include "cpu/pack.h"
#include "cpu/transpose.h"

namespace beoskit::cpu::BEOSKIT_ISA {

template <class T>
void run(Team& team, const LanczosJob<T>& job) {
  for (Index step = 0; step < job.steps; ++step) {
    run(team, job.product(step));
    run(team, job.orthogonalization(step));
  }
}

void run_job(Team& team, const AnyJob& job) {
  std::visit([&](const auto& chosen) { run(team, chosen); }, job);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
