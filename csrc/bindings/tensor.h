// Reads torch tensors through Python, so that one build serves every torch version.
#pragma once

#include <pybind11/gil_safe_call_once.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "common/views.h"

namespace beoskit::bindings {

namespace py = pybind11;

template <std::size_t Size>
struct Name {
  char text[Size];

  // NOLINTNEXTLINE(google-explicit-constructor): a literal becomes a template argument.
  constexpr Name(const char (&literal)[Size]) { std::copy_n(literal, Size, text); }
};

// Python caches the lookup of an interned name, and a kernel's call makes dozens.
template <Name kName>
py::object get(py::handle owner) {
  static const py::handle name = PyUnicode_InternFromString(kName.text);
  return py::getattr(owner, name);
}

template <class T>
constexpr const char* dtype_name() {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, float>) return "float32";
  if constexpr (std::is_same_v<Plain, double>) return "float64";
  if constexpr (std::is_same_v<Plain, std::byte>) return "uint8";
  return "int64";
}

template <class T>
bool holds(py::handle tensor) {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::object> dtype;
  const auto find = [] { return py::module_::import("torch").attr(dtype_name<T>()); };
  return get<"dtype">(tensor).is(dtype.call_once_and_store_result(find).get_stored());
}

inline Index size_of(py::handle tensor, int axis) {
  return py::tuple(get<"shape">(tensor))[axis].cast<Index>();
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
  const py::tuple sizes = get<"shape">(tensor);
  const auto is_size = [](Index size, py::handle given) { return given.cast<Index>() == size; };
  require(std::equal(shape.begin(), shape.end(), sizes.begin(), sizes.end(), is_size), "shape");
  require(get<"is_contiguous">(tensor)().cast<bool>(), "layout");
  require(get<"get_device">(tensor)().cast<int>() == device, "device");
  void* address = PyLong_AsVoidPtr(get<"data_ptr">(tensor)().ptr());
  require(address != nullptr || std::ranges::count(shape, 0) > 0, "storage");
  return static_cast<T*>(address);
}

}  // namespace beoskit::bindings
