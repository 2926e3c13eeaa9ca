// Every CUDA kernel, in one translation unit.
#include "cuda/basis.cuh"
#include "cuda/curvature.cuh"
#include "cuda/descend.cuh"
#include "cuda/forward.cuh"
#include "cuda/gradient.cuh"
#include "cuda/group_sums.cuh"
#include "cuda/halfspace.cuh"
#include "cuda/hessian.cuh"
#include "cuda/mask_product.cuh"
#include "cuda/pack.cuh"
#include "cuda/transpose.cuh"

namespace beoskit::cuda {

template <class T>
void run(Stream& stream, const LanczosJob<T>& job) {
  for (Index step = 0; step < job.steps; ++step) {
    run(stream, job.product(step));
    run(stream, job.orthogonalization(step));
    stream.release_scratch();
  }
}

void run_job(Stream& stream, const AnyJob& job) {
  stream.plan_and_run([&] { std::visit([&](const auto& chosen) { run(stream, chosen); }, job); });
}

}  // namespace beoskit::cuda
