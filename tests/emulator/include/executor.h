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

// Returns null, or what went wrong.
const char* launch(unsigned blocks, unsigned threads, const std::function<void()>& kernel);

// Only the barriers order memory, as far as ThreadSanitizer is told.
void block_barrier();
void warp_barrier();
double shuffle_xor(double value, int step);
void mma(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]);

// Each array is on the heap, where AddressSanitizer guards it, and starts every block as NaN.
void* block_bytes(const void* key, std::size_t size);

template <class T, class Site>
T& block_memory(Site /*site*/) {
  static char key;
  return *static_cast<T*>(block_bytes(&key, sizeof(T)));
}

}  // namespace emulator
