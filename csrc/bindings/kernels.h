// The Python class `Kernels`, the same for every backend: each method checks its tensors, builds a
// job and runs it. A Backend has device(), run(AnyJob), packed_bytes<T>(n, d) and
// screen_bytes(n, d, width).
#pragma once

#include <pybind11/stl.h>

#include <array>

#include "bindings/tensor.h"
#include "common/jobs.h"

namespace beoskit::bindings {

// Calls body(T{}) with the precision of `tensor`.
template <class Body>
auto with_precision(py::handle tensor, const Body& body) {
  return holds<float>(tensor) ? body(float{}) : body(double{});
}

template <class Backend>
class Kernels : public Backend {
 public:
  using Backend::Backend;
  using Tensor = py::handle;

  Index packed_size(Tensor x) const {
    return with_precision(x, [&]<class T>(T) {
      return Backend::template packed_bytes<T>(size_of(x, 0), size_of(x, 1));
    });
  }

  void pack(py::handle points) {
    with_points(points, [&]<class T>(Points<T> data) { this->run(PackJob<T>{data}); });
  }

  void project(py::handle points, Tensor theta, Tensor outputs, Tensor mask) {
    with_points(points, [&]<class T>(Points<T> data) {
      const auto network = parameters<const T>(theta, data.d);
      ProjectJob<T> job{data, network, read<double>(outputs, "outputs", {data.n}),
                        mask.is_none() ? Mask{} : read_mask(mask, network.width, data.n)};
      if (const py::object screen = points.attr("screen"); !screen.is_none() && !mask.is_none()) {
        job.is_step = true;
        job.screen = read_screen(screen, data, network.width);
      }
      this->run(job);
    });
  }

  void mask_product(py::handle points, Tensor mask, Tensor weights, Tensor sums) {
    with_points(points, [&]<class T>(Points<T> data) {
      const Index rows = size_of(mask, 1);
      this->run(MaskProductJob<T>{data, read_mask(mask, rows, data.n),
                                  read<T>(weights, "weights", {data.n}),
                                  read<T>(sums, "sums", {rows, data.d + 1})});
    });
  }

  void group_sums(py::handle points, Tensor theta, Tensor sums) {
    with_points(points, [&]<class T>(Points<T> data) {
      const auto network = parameters<const T>(theta, data.d);
      const Index groups = size_of(sums, 2);
      if (groups == 0 || data.n % groups != 0) throw std::invalid_argument("groups are uneven");
      this->run(GroupSumsJob<T>{data, network, groups,
                                read<T>(sums, "sums", {network.width, data.d + 1, groups})});
    });
  }

  void gradient(py::handle points, Tensor theta, Tensor mask, Tensor slopes, Tensor result) {
    with_points(points, [&]<class T>(Points<T> data) {
      const auto network = parameters<const T>(theta, data.d);
      this->run(GradientJob<T>{data, network, read_mask(mask, network.width, data.n),
                               read<T>(slopes, "slopes", {data.n}),
                               network.at(read<T>(result, "gradient", {network.size()}))});
    });
  }

  void transpose(Tensor source, Tensor target) {
    const Index rows = size_of(source, 1);
    const Index columns = size_of(target, 1);
    this->run(TransposeJob{read_mask(source, rows, columns), read_mask(target, columns, rows)});
  }

  void curvature(py::handle out, Tensor labels) {
    with_points(out.attr("points"), [&]<class T>(Points<T> data) {
      const HessianJob<T> hessian = read_hessian(out, data);
      auto* sizes = read<double>(out.attr("sizes"), "sizes", {sizeof(TermSizes) / sizeof(double)});
      this->run(CurvatureJob<T>{
          data, hessian.theta, read<T>(labels, "labels", {data.n}), hessian.by_neuron,
          hessian.by_point, const_cast<T*>(hessian.coupling), reinterpret_cast<TermSizes*>(sizes)});
    });
  }

  void hessian_product(py::handle curvature, Tensor vectors, Tensor products) {
    with_points(curvature.attr("points"), [&]<class T>(Points<T> data) {
      HessianJob<T> job = read_hessian(curvature, data);
      job.count = size_of(vectors, 0);
      job.vectors = read<T>(vectors, "vectors", {job.count, job.theta.size()});
      job.products = read<T>(products, "products", {job.count, job.theta.size()});
      this->run(job);
    });
  }

  void lanczos(py::handle curvature, Tensor basis, Tensor coefficients) {
    with_points(curvature.attr("points"), [&]<class T>(Points<T> data) {
      const HessianJob<T> hessian = read_hessian(curvature, data);
      const Index rows = size_of(basis, 0);
      const Index steps = size_of(coefficients, 0);
      if (rows <= steps) throw std::invalid_argument("basis has no row to start from");
      this->run(LanczosJob<T>{hessian, read<T>(basis, "basis", {rows, hessian.theta.size()}),
                              rows - steps, steps,
                              read<double>(coefficients, "coefficients", {steps, rows})});
    });
  }

  void descend(py::handle objective, Tensor theta, Tensor velocity, Tensor rates, Tensor records) {
    with_points(objective.attr("points"), [&]<class T>(Points<T> data) {
      const auto [w, b, v, beta] = objective.attr("trainable").cast<std::array<bool, 4>>();
      const py::object rule = objective.attr("rule");
      DescendJob<T> job{};
      job.points = data;
      job.labels = read<T>(objective.attr("labels"), "labels", {data.n});
      job.theta = parameters<T>(theta, data.d);
      job.velocity = read<T>(velocity, "velocity", {job.theta.size()});
      job.trainable = {w, b, v, beta};
      job.rule = {rule.attr("clip").cast<double>(), rule.attr("momentum").cast<double>(),
                  rule.attr("weight_decay").cast<double>(), rule.attr("nesterov").cast<bool>()};
      job.steps = size_of(rates, 0);
      job.rates = read<double>(rates, "rates", {job.steps});
      job.records = read<double>(records, "records", {job.steps, 2});
      job.scale = objective.attr("scale").cast<double>();
      job.screen = read_screen(objective.attr("screen"), data, job.theta.width);
      this->run(job);
    });
  }

  void halfspaces(py::handle points, Tensor directions, Tensor thresholds, py::handle out) {
    with_points(points, [&]<class T>(Points<T> data) {
      HalfspaceJob<T> job{};
      const Index count = job.count = size_of(directions, 0);
      const Index levels = job.levels = size_of(thresholds, 1);
      job.points = data;
      job.directions = read<T>(directions, "directions", {count, data.d});
      job.thresholds = read<double>(thresholds, "thresholds", {count, levels});
      job.g = read<T>(out.attr("g"), "g", {count, levels});
      if (!out.attr("counts").is_none()) {
        job.counts = read<std::int64_t>(out.attr("counts"), "counts", {count, levels, 2});
        job.margins = read<T>(out.attr("margins"), "margins", {count, levels, 2});
        job.side_g = read<T>(out.attr("side_g"), "side_g", {count, levels, 2});
      }
      if (!out.attr("means").is_none()) {
        job.means = read<T>(out.attr("means"), "means", {count, levels, 2, data.d});
      }
      if (count > 0 && levels > 0) this->run(job);
    });
  }

  void orthogonalize(Tensor basis, Tensor coefficients) {
    with_precision(basis, [&]<class T>(T) {
      const Index rows = size_of(basis, 0);
      const Index size = size_of(basis, 1);
      if (rows == 0) throw std::invalid_argument("basis has no rows");
      this->run(OrthogonalizeJob<T>{read<T>(basis, "basis", {rows, size}), rows, size,
                                    read<double>(coefficients, "coefficients", {rows})});
    });
  }

  void combine(Tensor coefficients, Tensor basis, Tensor combined) {
    with_precision(basis, [&]<class T>(T) {
      const Index rows = size_of(basis, 0);
      const Index size = size_of(basis, 1);
      const Index count = size_of(coefficients, 0);
      this->run(CombineJob<T>{read<T>(basis, "basis", {rows, size}), rows, size,
                              read<double>(coefficients, "coefficients", {count, rows}),
                              read<T>(combined, "combined", {count, size}), count});
    });
  }

 private:
  template <class T>
  std::byte* read_screen(py::handle screen, const Points<T>& data, Index width) {
    const py::object memory = screen.attr("memory");
    if (memory.is_none()) return nullptr;
    return read<std::byte>(memory, "screen", {Backend::screen_bytes(data.n, data.d, width)});
  }

  template <class T>
  T* read(Tensor tensor, const char* name, std::initializer_list<Index> shape) const {
    return checked_data<T>(tensor, name, shape, this->device());
  }

  Mask read_mask(Tensor mask, Index rows, Index inner) const {
    return {read<Word>(mask, "mask", {ceil_div(inner, kWordBits), rows}), rows, inner};
  }

  template <class T>
  Parameters<T> parameters(Tensor theta, Index d) const {
    const Index width = size_of(theta, 0) / (d + 2);
    if (width == 0) throw std::invalid_argument("theta has no neurons");
    return {read<T>(theta, "theta", {width * (d + 2) + 1}), width, d};
  }

  // All but the vectors.
  template <class T>
  HessianJob<T> read_hessian(py::handle curvature, Points<T> data) const {
    HessianJob<T> job{};
    job.points = data;
    job.theta = parameters<const T>(curvature.attr("theta"), data.d);
    job.by_neuron = read_mask(curvature.attr("by_neuron"), job.theta.width, data.n);
    job.by_point = read_mask(curvature.attr("by_point"), data.n, job.theta.width);
    job.coupling = read<T>(curvature.attr("coupling"), "coupling", {job.theta.width, data.d + 1});
    job.scale = curvature.attr("scale").cast<double>();
    return job;
  }

  template <class Body>
  void with_points(py::handle points, const Body& body) const {
    const py::object x = points.attr("x");
    with_precision(x, [&]<class T>(T) {
      const Index n = size_of(x, 0);
      const Index d = size_of(x, 1);
      if (n == 0 || d == 0) throw std::invalid_argument("x is empty");
      const Index bytes = Backend::template packed_bytes<T>(n, d);
      body(Points<T>{read<T>(x, "x", {n, d}),
                     read<std::byte>(points.attr("packed"), "packed", {bytes}), n, d});
    });
  }
};

// The caller adds the constructor.
template <class Backend>
py::class_<Kernels<Backend>> bind_kernels(py::module_& module) {
  using Bound = Kernels<Backend>;
  return py::class_<Bound>(module, "Kernels", py::module_local())
      .def("packed_size", &Bound::packed_size)
      .def("pack", &Bound::pack)
      .def("project", &Bound::project)
      .def("mask_product", &Bound::mask_product)
      .def("group_sums", &Bound::group_sums)
      .def("gradient", &Bound::gradient)
      .def("transpose", &Bound::transpose)
      .def("curvature", &Bound::curvature)
      .def("hessian_product", &Bound::hessian_product)
      .def("lanczos", &Bound::lanczos)
      .def("descend", &Bound::descend)
      .def("halfspaces", &Bound::halfspaces)
      .def("orthogonalize", &Bound::orthogonalize)
      .def("combine", &Bound::combine);
}

}  // namespace beoskit::bindings
