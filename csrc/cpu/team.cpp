#include "cpu/team.h"

#include <algorithm>
#include <ctime>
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

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

nanoseconds time_on_core() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + nanoseconds(used.tv_nsec);
}

// Where other processes hold some cores, a section waits for whichever of its threads has lost
// its turn, and short sections take longer than on one thread. This keeps the account of what the
// team has saved its caller, and has the caller work alone for a while once that is overdrawn.
class Savings {
 public:
  bool is_pausing() const { return Clock::now() < resume_; }

  // To read a thread's time on its core takes a system call, so that waits for a slow section.
  bool is_counting() const { return counted_ > 0; }

  void add(nanoseconds elapsed, nanoseconds worked) {
    const bool was_counting = is_counting();
    counted_ = elapsed > kSlowSection ? kSectionsCounted : std::max(counted_ - 1, 0);
    if (!was_counting) return;
    balance_ = std::min<nanoseconds>(balance_ + worked - elapsed, kMostSaved);
    if (balance_ == kMostSaved) pause_ = kShortestPause;
    if (balance_ > -kMostLost) return;
    resume_ = Clock::now() + pause_;
    pause_ = std::min<nanoseconds>(2 * pause_, kLongestPause);
    balance_ = {};
  }

 private:
  static constexpr int kSectionsCounted = 500;
  static constexpr std::chrono::milliseconds kSlowSection{1};
  static constexpr std::chrono::milliseconds kMostSaved{40};
  static constexpr std::chrono::milliseconds kMostLost{8};
  static constexpr std::chrono::milliseconds kShortestPause{40};
  static constexpr std::chrono::milliseconds kLongestPause{640};

  int counted_ = 0;
  nanoseconds balance_{};
  nanoseconds pause_ = kShortestPause;
  Clock::time_point resume_;
};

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
  thread_local Savings savings;
  const bool may_pause = cost < kMostPausedCost;
  if (threads_ == 1 || tasks <= 1 || cost < kLeastParallelCost ||
      (may_pause && savings.is_pausing())) {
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
  std::atomic<nanoseconds::rep> worked{0};
  const bool counts = savings.is_counting();
  const Clock::time_point start = Clock::now();
  // Always the whole team: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel num_threads(threads_)
  {
    ++busy;
    const nanoseconds before = counts ? time_on_core() : nanoseconds{};
    try {
      Tasks queue(*this, shares.data(), threads_, thread_number());
      call(worker, queue);
    } catch (...) {
      std::call_once(first_failure, [&] { failure = std::current_exception(); });
      cancelled_ = true;
    }
    if (counts) worked += (time_on_core() - before).count();
    --busy;
    // Only the caller can see Ctrl-C, so it keeps looking while the others finish.
    if (std::this_thread::get_id() == caller_) {
      while (busy > 0 && !cancelled()) std::this_thread::yield();
    }
  }
  savings.add(Clock::now() - start, nanoseconds(worked));
  if (failure) std::rethrow_exception(failure);
  if (cancelled_) throw Cancelled{};
}

}  // namespace beoskit::cpu
