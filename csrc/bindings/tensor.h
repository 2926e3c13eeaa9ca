// Reads torch tensors through Python, so that one build serves every torch version.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "common/views.h"

namespace beoskit::bindings {

namespace py = pybind11;

template <class T>
constexpr const char* dtype_name() {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, float>) return "torch.float32";
  if constexpr (std::is_same_v<Plain, double>) return "torch.float64";
  if constexpr (std::is_same_v<Plain, std::byte>) return "torch.uint8";
  return "torch.int64";
}

template <class T>
bool holds(py::handle tensor) {
  return std::string(py::str(tensor.attr("dtype"))) == dtype_name<T>();
}

inline Index size_of(py::handle tensor, int axis) {
  return py::tuple(tensor.attr("shape"))[axis].cast<Index>();
}

// The memory of a contiguous tensor, once it is known to be what a kernel will take it for.
// `device` is as torch's Tensor.get_device() gives it: -1 for the CPU.
template <class T>
T* checked_data(py::handle tensor, const char* name, std::initializer_list<Index> shape,
                int device) {
  const auto require = [&](bool condition, const char* what) {
    if (!condition) throw std::invalid_argument(std::string(name) + " has the wrong " + what);
  };
  require(holds<T>(tensor), "dtype");
  std::vector<Index> sizes;
  for (const py::handle size : tensor.attr("shape")) sizes.push_back(size.cast<Index>());
  require(std::ranges::equal(sizes, shape), "shape");
  require(tensor.attr("is_contiguous")().cast<bool>(), "layout");
  require(tensor.attr("get_device")().cast<int>() == device, "device");
  void* address = PyLong_AsVoidPtr(tensor.attr("data_ptr")().ptr());
  require(address != nullptr || std::ranges::count(sizes, 0) > 0, "storage");
  return static_cast<T*>(address);
}

}  // namespace beoskit::bindings
