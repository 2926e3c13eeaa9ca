// Runs CUDA kernels on the CPU, for tests: one block at a time, a fiber for each of its threads,
// in a shuffled order. It cannot see races between blocks, streams or speed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace emulator {

struct Position {
  unsigned x;
};

extern Position blockIdx;
extern Position threadIdx;

inline int lane() { return static_cast<int>(threadIdx.x % 32); }

// Tests read and set this through ctypes: see card.py.
struct Card {
  std::int64_t launches;
  std::int64_t waits;
  std::int64_t is_capturing;    // into a graph, during which a wait is an error
  std::int64_t worst_rounding;  // 1 or -1: tensor cores err that way as far as PTX lets them
};

extern "C" __attribute__((visibility("default"))) Card card;

// Returns null, or what went wrong.
const char* launch(unsigned blocks, unsigned threads, const std::function<void()>& kernel);

// Only the barriers order memory, as far as ThreadSanitizer is told.
void block_barrier();
void warp_barrier();
double shuffle_xor(double value, int step);
std::uint64_t warp_or(std::uint64_t bits);
void mma(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]);
void mma(int (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]);

// Each array is on the heap, where AddressSanitizer guards it, and starts every block as NaN.
void* block_bytes(const void* key, std::size_t size);

template <class T, class Site>
T& block_memory(Site /*site*/) {
  static char key;
  return *static_cast<T*>(block_bytes(&key, sizeof(T)));
}

}  // namespace emulator
