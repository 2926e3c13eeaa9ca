// The host's side of one job: checked launches on the caller's stream, and its scratch memory.
#pragma once

#include <cuda_runtime.h>

#include <climits>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>

#include "common/jobs.h"
#include "cuda/tuning.h"

namespace beoskit::cuda {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA error in beoskit: ") + cudaGetErrorString(status));
}

class Stream {
 public:
  // `allocate` gives memory that lasts until the stream has done the job's work. `poll` throws if
  // the user has asked to stop.
  Stream(cudaStream_t handle, std::function<std::byte*(Index bytes)> allocate, void (*poll)())
      : handle_(handle), allocate_(std::move(allocate)), poll_(poll) {}

  // Calls `queue` twice: with nothing launched, to add up its scratch memory, and then in earnest.
  // An allocation is a call into Python, which takes longer than a launch.
  template <class Queue>
  void plan_and_run(const Queue& queue) {
    if constexpr (kSharesScratch) {
      is_planning_ = true;
      queue();
      is_planning_ = false;
      used_ = 0;
      if (most_used_ > 0) memory_ = allocate_(most_used_);
    }
    queue();
  }

  // The host must not look at the address: it is null in the plan.
  template <class T>
  T* scratch(Index count) {
    const Index bytes = count * Index{sizeof(T)};
    if constexpr (!kSharesScratch) return reinterpret_cast<T*>(allocate_(bytes));
    const Index start = std::exchange(used_, used_ + round_up(bytes, kAlignment));
    most_used_ = greater(most_used_, used_);
    return is_planning_ ? nullptr : reinterpret_cast<T*>(memory_ + start);
  }

  // The next part of the job may have the same memory, since the stream keeps them in order.
  void release_scratch() { used_ = 0; }

  // Grids have one dimension, since the other two end at 65,535.
  template <class... Parameters, class... Arguments>
  void launch(void (*kernel)(Parameters...), Index blocks, const Arguments&... arguments) const {
    if (blocks > INT_MAX) throw std::length_error("the problem is too large for one CUDA grid");
    if (blocks == 0 || is_planning_) return;
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(kThreads);
    config.stream = handle_;
    check(cudaLaunchKernelEx(&config, kernel, arguments...));
  }

  // Long jobs report the multiply-adds that they queue, so that Ctrl-C can end them. Work that is
  // being captured into a graph is not running, and cannot be waited for.
  void pace(Index work) {
    queued_work_ += is_planning_ ? 0 : static_cast<double>(work);
    if (queued_work_ < kWorkBetweenPolls) return;
    queued_work_ = 0;
    cudaStreamCaptureStatus capture{};
    check(cudaStreamIsCapturing(handle_, &capture));
    if (capture == cudaStreamCaptureStatusNone) check(cudaStreamSynchronize(handle_));
    poll_();
  }

 private:
  static constexpr Index kAlignment = 256;

  cudaStream_t handle_;
  std::function<std::byte*(Index bytes)> allocate_;
  void (*poll_)();
  double queued_work_ = 0;
  bool is_planning_ = false;
  std::byte* memory_ = nullptr;
  Index used_ = 0;
  Index most_used_ = 0;
};

// Queues the job's kernels.
void run_job(Stream& stream, const AnyJob& job);

}  // namespace beoskit::cuda
