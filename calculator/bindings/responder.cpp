// StructureResponder for the arrays of an ase.Atoms.
#include "deltace/structure_evaluator.hpp"
#include "structures.hpp"

namespace deltace::python {
namespace {

using namespace pybind11::literals;

constexpr py::ssize_t kResponseWidth = sizeof(Response) / sizeof(double);

class AseResponder {
 public:
  AseResponder(const Model& model, std::vector<std::string> symbols, int threads, double skin,
               std::string instruction_set)
      : responder_(model, {threads, std::move(instruction_set)}, skin),
        runner_(model.response, std::move(symbols)) {}

  py::tuple respond(const Array<int64_t>& numbers, const Array<double>& positions,
                    const Array<double>& cell, const Array<bool>& periodic, double charge) {
    Array<double> by_atom({numbers.size(), kResponseWidth});
    Response* const rows = reinterpret_cast<Response*>(by_atom.mutable_data());
    Response total;
    runner_.run({numbers, positions, cell, periodic}, [&](const Structure& structure) {
      total = responder_.respond(structure, charge, rows);
    });
    return py::make_tuple(Array<double>(3, total.dipole.data()),
                          Array<double>({3, 3}, total.polarizability[0].data()), by_atom);
  }

  py::tuple couple(const Array<int64_t>& numbers, const Array<double>& positions,
                   const Array<double>& cell, const Array<bool>& periodic, double charge,
                   const Array<double>& factors, bool atom_virials) {
    const Probe probe = to_probe(factors);
    return runner_.results({numbers, positions, cell, periodic}, atom_virials,
                           [&](const Structure& structure, const PerAtom& out) {
                             return responder_.couple(structure, charge, probe, out);
                           });
  }

 private:
  StructureResponder responder_;
  StructureRunner runner_;
};

Array<double> field_factors(const Vector3& field) {
  const Probe probe = field_probe(field);
  Array<double> factors(12);
  std::memcpy(factors.mutable_data(), &probe.dipole, sizeof probe.dipole);
  std::memcpy(factors.mutable_data() + 3, &probe.polarizability, sizeof probe.polarizability);
  return factors;
}

}  // namespace

void bind_responder(py::module_& module) {
  py::class_<ResponseContents>(module, "ResponseContents")
      .def(py::init([](const Model& model) { return contents_of(model.response); }))
      .def_readonly("charges", &ResponseContents::charges)
      .def_readonly("varying_charges", &ResponseContents::varying_charges)
      .def_readonly("dipole", &ResponseContents::dipole)
      .def_readonly("polarizability", &ResponseContents::polarizability);
  py::class_<AseResponder>(module, "Responder")
      .def(py::init<const Model&, std::vector<std::string>, int, double, std::string>(), "model"_a,
           "symbols"_a, "threads"_a = 1, "skin"_a = 0.0, "instruction_set"_a = "",
           py::call_guard<py::gil_scoped_release>())
      .def("respond", &AseResponder::respond)
      .def("couple", &AseResponder::couple);
  module.def("field_probe", field_factors);
}

}  // namespace deltace::python
