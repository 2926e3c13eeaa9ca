// The module beoskit._kernels._cpu.
#include "bindings/kernels.h"
#include "cpu/dispatch.h"
#include "cpu/packed.h"
#include "cpu/screen_memory.h"

namespace beoskit::bindings {

// The build writes its definition: see cuda/attempt.cmake.
const char* why_no_cuda();

namespace {

// Runs Python's signal handlers, and leaves whatever they raise as the pending exception.
bool signal_raised() {
  const py::gil_scoped_acquire gil;
  return PyErr_CheckSignals() != 0;
}

class CpuBackend {
 public:
  CpuBackend(const std::string& instruction_set, int threads) : threads_(std::max(threads, 1)) {
    const auto& usable = cpu::usable_instruction_sets();
    const auto found = std::ranges::find(usable, instruction_set, &cpu::InstructionSet::name);
    if (found == usable.end()) throw std::invalid_argument("cannot run " + instruction_set);
    instruction_set_ = &*found;
  }

  static int device() { return -1; }

  template <class T>
  static Index packed_bytes(Index n, Index d) {
    return cpu::Packed<T>{{nullptr, nullptr, n, d}}.bytes();
  }

  static Index screen_bytes(Index n, Index d, Index width) {
    return cpu::ScreenMemory{nullptr, n, d, width}.size();
  }

  void run(const AnyJob& job) const {
    try {
      const py::gil_scoped_release no_gil;
      cpu::Team team(threads_, signal_raised);
      instruction_set_->run_job(team, job);
    } catch (const cpu::Cancelled&) {
      throw py::error_already_set();
    }
  }

 private:
  const cpu::InstructionSet* instruction_set_;
  int threads_;
};

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& set : cpu::usable_instruction_sets()) names.push_back(set.name);
  return names;
}

}  // namespace
}  // namespace beoskit::bindings

PYBIND11_MODULE(_cpu, module) {
  using namespace beoskit::bindings;
  bind_kernels<CpuBackend>(module).def(py::init<const std::string&, int>());
  module.def("instruction_sets", instruction_sets);
  module.def("screen_size", CpuBackend::screen_bytes);
  module.def("is_threaded", beoskit::cpu::Team::is_threaded);
  module.attr("compiler") = BEOSKIT_COMPILER;
  module.attr("why_no_cuda") = why_no_cuda();
}
