// The host's side of one job: checked launches on the caller's stream, and its scratch memory.
#pragma once

#include <cuda_runtime.h>

#include <climits>
#include <functional>
#include <stdexcept>
#include <string>

#include "common/jobs.h"
#include "cuda/tuning.h"

namespace beoskit::cuda {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA error in beoskit: ") + cudaGetErrorString(status));
}

struct Stream {
  cudaStream_t handle;
  // Gives memory that lasts until the stream has done the job's work.
  std::function<void*(Index bytes)> allocate;
  // Throws if the user has asked to stop.
  void (*poll)();
  double queued_work = 0;

  template <class T>
  T* scratch(Index count) const {
    return static_cast<T*>(allocate(count * Index{sizeof(T)}));
  }

  // Grids have one dimension, since the other two end at 65,535.
  template <class... Parameters, class... Arguments>
  void launch(void (*kernel)(Parameters...), Index blocks, const Arguments&... arguments) const {
    if (blocks == 0) return;
    if (blocks > INT_MAX) throw std::length_error("the problem is too large for one CUDA grid");
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(kThreads);
    config.stream = handle;
    check(cudaLaunchKernelEx(&config, kernel, arguments...));
  }

  // Long jobs report the multiply-adds that they queue, so that Ctrl-C can end them.
  void pace(Index work) {
    queued_work += static_cast<double>(work);
    if (queued_work < kWorkBetweenPolls) return;
    queued_work = 0;
    check(cudaStreamSynchronize(handle));
    poll();
  }
};

// Queues the job's kernels.
void run_job(Stream& stream, const AnyJob& job);

}  // namespace beoskit::cuda
