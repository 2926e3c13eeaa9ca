// Scratch memory.
#pragma once

#include <cstring>
#include <new>

#include "common/views.h"
#include "cpu/tuning.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// An uninitialised array that starts on a cache line.
template <class T>
class Buffer {
 public:
  explicit Buffer(Index size)
      : bytes_(static_cast<std::size_t>(size) * sizeof(T)),
        data_(static_cast<T*>(::operator new(bytes_, std::align_val_t{kLineBytes}))) {}
  ~Buffer() { ::operator delete(data_, std::align_val_t{kLineBytes}); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  T* data() const { return data_; }
  T& operator[](Index index) const { return data_[index]; }
  void clear() const { std::memset(data_, 0, bytes_); }

 private:
  std::size_t bytes_;
  T* data_;
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
