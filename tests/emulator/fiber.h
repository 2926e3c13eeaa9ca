// Fibers that the sanitizers are told about.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <cstdlib>

// Weak, since these files are never instrumented: each is null unless its runtime is loaded.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned);
[[gnu::weak]] void __tsan_switch_to_fiber(void*, unsigned);
[[gnu::weak]] void __tsan_acquire(void*);
[[gnu::weak]] void __tsan_release(void*);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace emulator {

// What a fiber did before `publish` happens before what another does after `observe`.
inline void publish(void* token) {
  if (__tsan_release != nullptr) __tsan_release(token);
}
inline void observe(void* token) {
  if (__tsan_acquire != nullptr) __tsan_acquire(token);
}

class Fiber {
 public:
  // Makes this stand for the calling thread.
  void adopt_thread() {
    if (__tsan_get_current_fiber != nullptr) sanitizer_fiber_ = __tsan_get_current_fiber();
  }

  // Makes this a new fiber, unless it is one. `body` must call `arrive` first, and never return.
  void create(void (*body)()) {
    if (stack_ != nullptr) return;
    getcontext(&start_);
    stack_ = start_.uc_stack.ss_sp = std::malloc(kStackBytes);
    stack_bytes_ = start_.uc_stack.ss_size = kStackBytes;
    makecontext(&start_, body, 0);
    is_new_ = true;
    if (__tsan_create_fiber != nullptr) sanitizer_fiber_ = __tsan_create_fiber(0);
  }

  // swapcontext would make two system calls.
  [[gnu::noinline]] void switch_to(Fiber& next) {
    if (__builtin_setjmp(resume_) == 0) leave_for(next);
    arrive();
  }

  void arrive() const {
    if (__sanitizer_finish_switch_fiber == nullptr) return;
    __sanitizer_finish_switch_fiber(fake_stack_, &left->stack_, &left->stack_bytes_);
  }

 private:
  static constexpr std::size_t kStackBytes = std::size_t{256} << 10;
  static constexpr unsigned kWithoutOrdering = 1;
  static inline Fiber* left = nullptr;

  [[gnu::noinline]] void leave_for(Fiber& next) {
    left = this;
    if (__sanitizer_start_switch_fiber != nullptr) {
      __sanitizer_start_switch_fiber(&fake_stack_, next.stack_, next.stack_bytes_);
    }
    if (__tsan_switch_to_fiber != nullptr)
      __tsan_switch_to_fiber(next.sanitizer_fiber_, kWithoutOrdering);
    if (!next.is_new_) __builtin_longjmp(next.resume_, 1);
    next.is_new_ = false;
    setcontext(&next.start_);
  }

  void* resume_[5] = {};
  ucontext_t start_{};
  bool is_new_ = false;
  const void* stack_ = nullptr;
  std::size_t stack_bytes_ = 0;
  void* fake_stack_ = nullptr;
  void* sanitizer_fiber_ = nullptr;
};

}  // namespace emulator
