#include "cpu/team.h"

#include <mutex>
#include <vector>

#ifdef _OPENMP
// Declared here, since some compilers have OpenMP without its header.
extern "C" int omp_get_thread_num();
#endif

namespace beoskit::cpu {
namespace {

constexpr std::chrono::milliseconds kPollInterval{100};

int thread_number() {
#ifdef _OPENMP
  return omp_get_thread_num();
#else
  return 0;
#endif
}

}  // namespace

bool Tasks::next(Index& task) {
  for (; emptied_ < count_; ++emptied_) {
    Share& share = shares_[(own_ + emptied_) % count_];
    if (share.next.load(std::memory_order_relaxed) >= share.end) continue;
    task = share.next.fetch_add(1, std::memory_order_relaxed);
    if (task < share.end) return !team_.cancelled();
  }
  return false;
}

Team::Team(int threads, bool (*poll)())
    : threads_(is_threaded() ? threads : 1),
      poll_(poll),
      caller_(std::this_thread::get_id()),
      next_poll_(std::chrono::steady_clock::now() + kPollInterval) {}

bool Team::is_threaded() {
#ifdef _OPENMP
  return true;
#else
  return false;
#endif
}

bool Team::cancelled() {
  if (cancelled_) return true;
  if (whole_ != nullptr) return cancelled_ = whole_->cancelled();
  if (std::this_thread::get_id() != caller_ || std::chrono::steady_clock::now() < next_poll_) {
    return false;
  }
  if (poll_()) cancelled_ = true;
  next_poll_ = std::chrono::steady_clock::now() + kPollInterval;
  return cancelled_;
}

void Team::run_erased(Index tasks, Index cost, const void* worker,
                      void (*call)(const void*, Tasks&)) {
  if (threads_ == 1 || tasks <= 1 || cost < kLeastParallelCost) {
    Share all{0, tasks};
    Tasks queue(*this, &all, 1, 0);
    call(worker, queue);
    if (cancelled_) throw Cancelled{};
    return;
  }

  std::vector<Share> shares(static_cast<std::size_t>(threads_));
  for (int thread = 0; thread < threads_; ++thread) {
    shares[thread].next = ceil_div(tasks * thread, threads_);
    shares[thread].end = ceil_div(tasks * (thread + 1), threads_);
  }
  std::exception_ptr failure;
  std::once_flag first_failure;
  std::atomic<int> busy{0};
  // Always the whole team: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel num_threads(threads_)
  {
    ++busy;
    try {
      Tasks queue(*this, shares.data(), threads_, thread_number());
      call(worker, queue);
    } catch (...) {
      std::call_once(first_failure, [&] { failure = std::current_exception(); });
      cancelled_ = true;
    }
    --busy;
    // Only the caller can see Ctrl-C, so it keeps looking while the others finish.
    if (std::this_thread::get_id() == caller_) {
      while (busy > 0 && !cancelled()) std::this_thread::yield();
    }
  }
  if (failure) std::rethrow_exception(failure);
  if (cancelled_) throw Cancelled{};
}

}  // namespace beoskit::cpu
