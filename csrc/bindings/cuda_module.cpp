// The module beoskit._kernels._cuda. Importing it does not touch the driver.
#include "bindings/kernels.h"
#include "cuda/packed.h"
#include "cuda/stream.h"

namespace beoskit::bindings {
namespace {

void raise_pending_signal() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

class CudaBackend {
 public:
  // `allocate(bytes)` returns a tensor that torch may reuse only in the order of `stream`.
  CudaBackend(int device, const py::int_& stream, py::function allocate)
      : device_(device),
        stream_(static_cast<cudaStream_t>(PyLong_AsVoidPtr(stream.ptr()))),
        allocate_(std::move(allocate)) {}

  int device() const { return device_; }

  template <class T>
  static Index packed_bytes(Index n, Index d) {
    return cuda::Packed<T>{{nullptr, nullptr, n, d}}.bytes();
  }

  static Index screen_bytes(Index /*n*/, Index /*d*/, Index /*width*/) { return 0; }

  void run(const AnyJob& job) const {
    py::list scratch;
    const auto allocate = [&](Index bytes) {
      const py::gil_scoped_acquire gil;
      const py::object tensor = allocate_(bytes);
      scratch.append(tensor);
      return checked_data<std::byte>(tensor, "scratch", {bytes}, device_);
    };
    const py::gil_scoped_release no_gil;
    cuda::check(cudaSetDevice(device_));
    cuda::Stream stream{stream_, allocate, raise_pending_signal};
    cuda::run_job(stream, job);
  }

 private:
  int device_;
  cudaStream_t stream_;
  py::function allocate_;
};

}  // namespace
}  // namespace beoskit::bindings

PYBIND11_MODULE(_cuda, module) {
  using namespace beoskit::bindings;
  bind_kernels<CudaBackend>(module).def(py::init<int, const py::int_&, py::function>());
  module.attr("compiler") = BEOSKIT_COMPILER;
}
