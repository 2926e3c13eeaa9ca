// Which entries of the operands of mma.m16n8k16 and mma.m16n8k32 a lane holds. check_fragments.cu
// compares these with CuTe's.
#pragma once

namespace emulator {

struct Entry {
  int row;
  int column;
};

// A register holds `packing` values: 2 of bfloat16, or 4 bytes. They are counted in the order of
// their registers, from the low end of each.
constexpr Entry entry_of_a(int lane, int value, int packing) {
  const int in_register = value / packing;
  return {lane / 4 + in_register % 2 * 8,
          (lane % 4 + in_register / 2 * 4) * packing + value % packing};
}
constexpr Entry entry_of_b(int lane, int value, int packing) {
  return {(lane % 4 + value / packing * 4) * packing + value % packing, lane / 4};
}
constexpr Entry entry_of_c(int lane, int value) {
  return {lane / 4 + value / 2 * 8, lane % 4 * 2 + value % 2};
}

}  // namespace emulator
