// For each instruction, prints how many entries of fragments.h were compared with CuTe's layouts,
// and how many differ.
#include <cstdio>
#include <cute/atom/mma_atom.hpp>

#include "include/fragments.h"

template <class Instruction>
void check(int packing) {
  using Traits = cute::MMA_Traits<Instruction>;
  int compared = 0;
  int different = 0;
  const auto compare = [&](int ours, int theirs) {
    ++compared;
    different += ours != theirs;
  };
  // CuTe numbers the entries of A (M, K), B (N, K) and C (M, N) by columns.
  for (int lane = 0; lane < 32; ++lane) {
    for (int value = 0; value < 4 * packing; ++value) {
      const auto a = emulator::entry_of_a(lane, value, packing);
      compare(a.row + 16 * a.column, typename Traits::ALayout{}(lane, value));
    }
    for (int value = 0; value < 2 * packing; ++value) {
      const auto b = emulator::entry_of_b(lane, value, packing);
      compare(b.column + 8 * b.row, typename Traits::BLayout{}(lane, value));
    }
    for (int value = 0; value < 4; ++value) {
      const auto c = emulator::entry_of_c(lane, value);
      compare(c.row + 16 * c.column, typename Traits::CLayout{}(lane, value));
    }
  }
  std::printf("%d %d\n", compared, different);
}

int main() {
  check<cute::SM80_16x8x16_F32BF16BF16F32_TN>(2);
  check<cute::SM80_16x8x32_S32U8S8S32_TN>(4);
}
