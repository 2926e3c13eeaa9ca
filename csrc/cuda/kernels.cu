// Every CUDA kernel, in one translation unit.
#include "cuda/basis.cuh"
#include "cuda/descend.cuh"
#include "cuda/forward.cuh"
#include "cuda/halfspace.cuh"
#include "cuda/hessian.cuh"
#include "cuda/mask_product.cuh"
#include "cuda/pack.cuh"
#include "cuda/transpose.cuh"

namespace beoskit::cuda {

void run_job(Stream& stream, const AnyJob& job) {
  std::visit([&](const auto& chosen) { run(stream, chosen); }, job);
}

}  // namespace beoskit::cuda
