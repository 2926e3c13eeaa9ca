// Transposes a bit mask.
#pragma once

#include "cuda/threads.cuh"

namespace beoskit::cuda {

// A block takes one word of each of 128 source rows: two squares of 64 by 64 bits.
static BEOSKIT_KERNEL void transpose_squares(TransposeJob job) {
  BEOSKIT_BLOCK_MEMORY(words, Word[kThreads]);
  const Index block = blockIdx.x % job.source.blocks();
  const Index row = blockIdx.x / job.source.blocks() * kThreads + thread();
  words[thread()] = row < job.source.rows ? job.source.block(block)[row] : 0;
  __syncthreads();

  const Index bit = thread() % kWordBits;
  const Word* square = words + (thread() - bit);
  Word gathered = 0;
  for (int r = 0; r < kWordBits; ++r) gathered |= (square[r] >> bit & 1) << r;
  const Index target_row = block * kWordBits + bit;
  if (row / kWordBits < job.target.blocks() && target_row < job.target.rows) {
    job.target.block(row / kWordBits)[target_row] = gathered;
  }
}

inline void run(Stream& stream, const TransposeJob& job) {
  stream.launch(transpose_squares, job.source.blocks() * blocks_of_threads(job.source.rows), job);
}

}  // namespace beoskit::cuda
