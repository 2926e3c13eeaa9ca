// Which entries of the operands of mma.m16n8k16 a lane holds. check_fragments.cu compares these
// with CuTe's.
#pragma once

namespace emulator {

struct Entry {
  int row;
  int column;
};

// Values are counted in the order of their registers, the low half of each first.
constexpr Entry entry_of_a(int lane, int value) {
  return {lane / 4 + value / 2 % 2 * 8, lane % 4 * 2 + value % 2 + value / 4 * 8};
}
constexpr Entry entry_of_b(int lane, int value) {
  return {lane % 4 * 2 + value % 2 + value / 2 * 8, lane / 4};
}
constexpr Entry entry_of_c(int lane, int value) {
  return {lane / 4 + value / 2 * 8, lane % 4 * 2 + value % 2};
}

}  // namespace emulator
