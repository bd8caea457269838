// Model::uncertainty as immutable Python objects, and StructureErrors for an ase.Atoms.
#include "deltace/structure_evaluator.hpp"
#include "structures.hpp"

namespace deltace::python {
namespace {

using namespace pybind11::literals;

class AseErrors {
 public:
  AseErrors(const Model& model, std::vector<std::string> symbols, int threads, double skin,
            std::string instruction_set)
      : errors_(model, {threads, std::move(instruction_set)}, skin),
        runner_(model.sites, std::move(symbols)) {}

  py::tuple compute(const Array<int64_t>& numbers, const Array<double>& positions,
                    const Array<double>& cell, const Array<bool>& periodic) {
    Array<double> force_errors(numbers.size());
    double* const out = force_errors.mutable_data();
    double energy_error = 0;
    runner_.run({numbers, positions, cell, periodic}, [&](const Structure& structure) {
      energy_error = errors_.compute(structure, out);
    });
    return py::make_tuple(energy_error, force_errors);
  }

 private:
  StructureErrors errors_;
  StructureRunner runner_;
};

/// As a file holds them, so that saving changes no result.
Sites with_single_tables(Sites sites) {
  for (Site& site : sites) {
    for (Bond& bond : site.bonds) {
      for (double& coefficient : bond.coefficients) coefficient = float(coefficient);
    }
  }
  return sites;
}

void bind_limits(py::module_& module) {
  py::enum_<Cause>(module, "Cause")
      .value("CROWDED", Cause::kCrowded)
      .value("SPARSE", Cause::kSparse)
      .value("LOW_ENERGY", Cause::kLowEnergy);
  py::class_<Zone>(module, "Zone")
      .def(py::init<int32_t, Cause, double, double>(), "output"_a, "cause"_a, "low"_a, "high"_a)
      .def_readonly("output", &Zone::output)
      .def_readonly("cause", &Zone::cause)
      .def_readonly("low", &Zone::low)
      .def_readonly("high", &Zone::high);
  py::class_<Limits>(module, "Limits")
      .def(py::init<std::vector<double>, std::vector<Zone>>(), "shortest"_a, "zones"_a)
      .def_readonly("shortest", &Limits::shortest)
      .def_readonly("zones", &Limits::zones);
}

}  // namespace

void bind_uncertainty(py::module_& module) {
  bind_limits(module);
  py::class_<Committee>(module, "Committee")
      .def(py::init([](Sites sites, std::vector<double> force_scales, double energy_scale) {
             return Committee{with_single_tables(std::move(sites)), std::move(force_scales),
                              energy_scale};
           }),
           "sites"_a, "force_scales"_a, "energy_scale"_a)
      .def_readonly("sites", &Committee::sites)
      .def_readonly("force_scales", &Committee::force_scales)
      .def_readonly("energy_scale", &Committee::energy_scale);
  py::class_<Posterior>(module, "Posterior")
      .def(py::init([](Sites sites, const Array<float>& root, const std::array<double, 3>& noise) {
             return Posterior{with_single_tables(std::move(sites)),
                              {root.data(), root.data() + root.size()},
                              noise};
           }),
           "sites"_a, "root"_a, "noise"_a)
      .def_readonly("sites", &Posterior::sites)
      .def_property_readonly(
          "root",
          [](const Posterior& self) { return Array<float>(self.root.size(), self.root.data()); })
      .def_readonly("noise", &Posterior::noise);
  py::class_<Uncertainty>(module, "Uncertainty")
      .def(py::init<std::vector<Limits>, Committee, Posterior>(),
           "limits"_a = std::vector<Limits>{}, "committee"_a = Committee{},
           "posterior"_a = Posterior{})
      .def_readonly("limits", &Uncertainty::limits)
      .def_readonly("committee", &Uncertainty::committee)
      .def_readonly("posterior", &Uncertainty::posterior);
  py::class_<AseErrors>(module, "ErrorEvaluator")
      .def(py::init<const Model&, std::vector<std::string>, int, double, std::string>(), "model"_a,
           "symbols"_a, "threads"_a = 1, "skin"_a = 0.0, "instruction_set"_a = "",
           py::call_guard<py::gil_scoped_release>())
      .def("compute", &AseErrors::compute);
  module.attr("NO_ERROR_BARS") = kNoErrorBars;
}

}  // namespace deltace::python
