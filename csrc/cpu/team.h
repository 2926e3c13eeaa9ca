// Threads and cancellation for one call.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include "cpu/tuning.h"

namespace beoskit::cpu {

// Thrown by Team::run once the caller's poll has asked to stop.
struct Cancelled : std::exception {};

class Team;

// One thread's part of the tasks 0, 1, ... of a parallel section.
struct alignas(kLineBytes) Share {
  std::atomic<Index> next;
  Index end;
};

// Hands a thread its own share of the tasks, and then what is left of the others'. From one section
// to the next it so gets much the same data, which is still in its cache.
class Tasks {
 public:
  Tasks(Team& team, Share* shares, int count, int own)
      : team_(team), shares_(shares), count_(count), own_(own) {}

  // False when no task is left or the call is cancelled.
  bool next(Index& task);

 private:
  Team& team_;
  Share* shares_;
  int count_;
  int own_;
  int emptied_ = 0;
};

// Which thread takes which task is left to chance, so a result may depend on the task only.
class Team {
 public:
  // `poll` runs on the calling thread, a few times a second, and returns true to stop.
  Team(int threads, bool (*poll)());

  static bool is_threaded();
  int threads() const { return threads_; }

  // A team of one, for a task that has sections of its own. It is cancelled when this one is.
  Team member() { return Team(this); }

  // For long tasks to call now and then. Any thread may.
  bool cancelled();

  // Calls worker(Tasks&) on every thread, or on one if `cost`, in multiply-adds, is too little
  // to pay for waking the rest.
  template <class Worker>
  void run(Index tasks, Index cost, const Worker& worker) {
    const auto call = [](const void* erased, Tasks& queue) {
      (*static_cast<const Worker*>(erased))(queue);
    };
    run_erased(tasks, cost, &worker, call);
  }

  // Calls body(first, last) on the ranges of `chunk` items that make up [0, count).
  template <class Body>
  void for_ranges(Index count, Index chunk, Index item_cost, const Body& body) {
    run(ceil_div(count, chunk), count * item_cost, [&](Tasks& tasks) {
      for (Index task = 0; tasks.next(task);) body(task * chunk, lesser((task + 1) * chunk, count));
    });
  }

 private:
  explicit Team(Team* whole) : threads_(1), whole_(whole) {}

  void run_erased(Index tasks, Index cost, const void* worker, void (*call)(const void*, Tasks&));

  int threads_;
  Team* whole_ = nullptr;
  bool (*poll_)() = nullptr;
  std::thread::id caller_;
  std::chrono::steady_clock::time_point next_poll_;
  std::atomic<bool> cancelled_{false};
};

}  // namespace beoskit::cpu
