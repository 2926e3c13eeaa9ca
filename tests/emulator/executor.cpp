// Plain arrays throughout: a library container could be linked to an instrumented copy of itself.
#include "executor.h"

#include <cstring>
#include <mutex>

#include "fiber.h"
#include "tensor_core.h"

namespace emulator {

Position blockIdx;
Position threadIdx;
Card card;

namespace {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kMostThreads = 1024;

struct Meeting {
  unsigned arrived;
  unsigned rounds;
  // Rounds take turns, or a thread that ran on to the next would order the slow ones after it.
  char tokens[2];
};

struct Thread {
  Fiber fiber;
  // What it brings to its warp's meeting.
  double value;
  std::uint64_t bits;
  Operands operands;
};

struct SharedArray {
  const void* key;
  void* bytes;
  std::size_t size;
};

std::mutex one_launch;
Fiber host;
const std::function<void()>* body;
Thread threads[kMostThreads];
unsigned thread_count;
unsigned finished;
unsigned ready[kMostThreads];
unsigned ready_count;
std::uint64_t shuffle_state;
Meeting block_meeting;
Meeting warp_meetings[kMostThreads / kWarpSize];
SharedArray arrays[16];
unsigned array_count;
char block_started;
char block_ended;

// Goes to any thread that is ready, or to the host if none is.
void leave(Fiber& current) {
  if (ready_count == 0) return current.switch_to(host);
  shuffle_state = shuffle_state * 6364136223846793005U + 1442695040888963407U;
  unsigned& chosen = ready[(shuffle_state >> 32) * ready_count >> 32];
  threadIdx.x = chosen;
  chosen = ready[--ready_count];
  if (&threads[threadIdx.x].fiber != &current) current.switch_to(threads[threadIdx.x].fiber);
}

// Waits for the threads [first, first + count). The last to come calls act(&threads[first]).
template <class Act>
void meet(Meeting& meeting, unsigned first, unsigned count, const Act& act) {
  if (++meeting.arrived == count) {
    act(threads + first);
    meeting.arrived = 0;
    ++meeting.rounds;
    for (unsigned t = first; t < first + count; ++t) ready[ready_count++] = t;
  }
  leave(threads[threadIdx.x].fiber);
}

template <class Act>
void meet_warp(const Act& act) {
  const unsigned warp = threadIdx.x / kWarpSize;
  meet(warp_meetings[warp], warp * kWarpSize, kWarpSize, act);
}

void barrier(Meeting& meeting, unsigned first, unsigned count) {
  char* token = &meeting.tokens[meeting.rounds % 2];
  publish(token);
  meet(meeting, first, count, [](Thread*) {});
  observe(token);
}

void run_thread() {
  Fiber& self = threads[threadIdx.x].fiber;
  self.arrive();
  while (true) {
    observe(&block_started);
    (*body)();
    publish(&block_ended);
    ++finished;
    leave(self);
  }
}

bool run_block() {
  for (unsigned a = 0; a < array_count; ++a) std::memset(arrays[a].bytes, 0xFF, arrays[a].size);
  for (unsigned t = 0; t < thread_count; ++t) ready[t] = t;
  ready_count = thread_count;
  finished = 0;
  publish(&block_started);
  leave(host);
  observe(&block_ended);
  return finished == thread_count;
}

void multiply(void (*instruction)(const Operands*), const Operands& own) {
  threads[threadIdx.x].operands = own;
  meet_warp([instruction](const Thread* lanes) {
    Operands operands[kWarpSize];
    for (unsigned lane = 0; lane < kWarpSize; ++lane) operands[lane] = lanes[lane].operands;
    instruction(operands);
  });
}

}  // namespace

const char* launch(unsigned blocks, unsigned count, const std::function<void()>& kernel) {
  if (blocks == 0 || count == 0 || count > kMostThreads) return "invalid configuration argument";
  const std::scoped_lock lock(one_launch);
  // Like a card after a fault, it stays broken: its fibers are stuck inside the kernel.
  static bool is_stuck = false;
  ++card.launches;
  host.adopt_thread();
  body = &kernel;
  thread_count = count;
  for (unsigned t = 0; t < count; ++t) threads[t].fiber.create(run_thread);
  // Backwards, so that a block cannot lean on those before it.
  for (blockIdx.x = blocks; blockIdx.x-- > 0 && !is_stuck;) is_stuck = !run_block();
  while (array_count > 0) std::free(arrays[--array_count].bytes);
  return is_stuck ? "some threads wait at a barrier or shuffle that others never reach" : nullptr;
}

void block_barrier() { barrier(block_meeting, 0, thread_count); }

void warp_barrier() {
  const unsigned warp = threadIdx.x / kWarpSize;
  barrier(warp_meetings[warp], warp * kWarpSize, kWarpSize);
}

double shuffle_xor(double value, int step) {
  Thread& self = threads[threadIdx.x];
  self.value = value;
  meet_warp([step](Thread* lanes) {
    for (int lane = 0; lane < 32; ++lane) {
      if ((lane ^ step) < lane) continue;
      const double own = lanes[lane].value;
      lanes[lane].value = lanes[lane ^ step].value;
      lanes[lane ^ step].value = own;
    }
  });
  return self.value;
}

std::uint64_t warp_or(std::uint64_t bits) {
  Thread& self = threads[threadIdx.x];
  self.bits = bits;
  meet_warp([](Thread* lanes) {
    std::uint64_t all = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) all |= lanes[lane].bits;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) lanes[lane].bits = all;
  });
  return self.bits;
}

void mma(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  multiply(multiply_floats, {c, a, b});
}

void mma(int (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  multiply(multiply_bytes, {c, a, b});
}

void* block_bytes(const void* key, std::size_t size) {
  SharedArray* array = arrays;
  while (array < arrays + array_count && array->key != key) ++array;
  if (array == arrays + array_count) {
    arrays[array_count++] = {key, std::memset(std::malloc(size), 0xFF, size), size};
    publish(array);
  }
  observe(array);
  return array->bytes;
}

}  // namespace emulator
