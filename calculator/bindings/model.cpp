// The structs of model.hpp as immutable Python objects. Lists of records are int32 arrays.
#include "deltace/model.hpp"

#include <cstring>

#include "bindings.hpp"
#include "deltace/model_file.hpp"

namespace deltace::python {
namespace {

using namespace pybind11::literals;

template <class Record>
constexpr py::ssize_t kFields = sizeof(Record) / sizeof(int32_t);

template <class Record>
std::vector<Record> to_records(const Array<int32_t>& table) {
  if (table.size() == 0) return {};
  if (table.ndim() != 2 || table.shape(1) != kFields<Record>) {
    throw py::value_error("a table has the wrong number of columns");
  }
  std::vector<Record> records(table.shape(0));
  std::memcpy(records.data(), table.data(), table.nbytes());
  return records;
}

template <class Owner, class Record>
auto table_of(std::vector<Record> Owner::* member) {
  return [member](const Owner& owner) {
    return Array<int32_t>({py::ssize_t((owner.*member).size()), kFields<Record>},
                          reinterpret_cast<const int32_t*>((owner.*member).data()));
  };
}

std::vector<double> to_numbers(const Array<double>& array) {
  return {array.data(), array.data() + array.size()};
}

Array<double> to_array(const std::vector<double>& numbers) {
  return Array<double>(numbers.size(), numbers.data());
}

void bind_embedding(py::module_& module) {
  py::enum_<Shape>(module, "Shape")
      .value("LINEAR", Shape::kLinear)
      .value("POWER", Shape::kPower)
      .value("SHIFTED_POWER", Shape::kShiftedPower)
      .value("FLOORED", Shape::kFloored);
  py::enum_<Switch>(module, "Switch")
      .value("NONE", Switch::kNone)
      .value("CORE", Switch::kCore)
      .value("NEAREST_BOND", Switch::kNearestBond)
      .value("CROWDING", Switch::kCrowding);
  py::class_<EmbeddingFunction>(module, "EmbeddingFunction")
      .def(py::init<Shape, double, double>(), "shape"_a = Shape::kLinear, "weight"_a = 1.0,
           "exponent"_a = 1.0)
      .def_readonly("shape", &EmbeddingFunction::shape)
      .def_readonly("weight", &EmbeddingFunction::weight)
      .def_readonly("exponent", &EmbeddingFunction::exponent);
  py::class_<Embedding>(module, "Embedding")
      .def(py::init<std::vector<EmbeddingFunction>, Switch, double, double>(),
           "functions"_a = Embedding{}.functions, "switch"_a = Switch::kNone,
           "switch_start"_a = 0.0, "switch_width"_a = 0.0)
      .def_readonly("functions", &Embedding::functions)
      .def_readonly("switch", &Embedding::switch_kind)
      .def_readonly("switch_start", &Embedding::switch_start)
      .def_readonly("switch_width", &Embedding::switch_width)
      .def_property_readonly("outputs", &Embedding::outputs);
}

void bind_bond(py::module_& module) {
  py::class_<Bond>(module, "Bond")
      .def(py::init([](const Array<double>& knots, const Array<double>& coefficients,
                       const Array<int32_t>& contributions, double start, double width) {
             if (coefficients.ndim() != 3) throw py::value_error("coefficients need three axes");
             return Bond{to_numbers(knots),
                         int32_t(coefficients.shape(1) - 1),
                         int32_t(coefficients.shape(2)),
                         to_numbers(coefficients),
                         to_records<Contribution>(contributions),
                         start,
                         width};
           }),
           "knots"_a, "coefficients"_a, "contributions"_a, "switch_start"_a = 0.0,
           "switch_width"_a = 0.0)
      .def_property_readonly("knots", [](const Bond& bond) { return to_array(bond.knots); })
      .def_property_readonly(
          "coefficients",
          [](const Bond& bond) {
            return to_array(bond.coefficients).reshape({-1, bond.degree + 1, bond.columns});
          })
      .def_property_readonly("contributions", table_of(&Bond::contributions))
      .def_readonly("switch_start", &Bond::switch_start)
      .def_readonly("switch_width", &Bond::switch_width);
}

void bind_site(py::module_& module) {
  py::enum_<NodeKind>(module, "NodeKind")
      .value("ONE", NodeKind::kOne)
      .value("DENSITY", NodeKind::kDensity)
      .value("COUPLING", NodeKind::kCoupling)
      .value("COMPONENT", NodeKind::kComponent)
      .value("INPUT", NodeKind::kInput);
  py::enum_<Input>(module, "Input")
      .value("CHARGE", Input::kCharge)
      .value("DIPOLE", Input::kDipole)
      .value("TRACE", Input::kTrace)
      .value("ANISOTROPY", Input::kAnisotropy);
  module.attr("INPUT_L") = kInputL;
  py::class_<Site>(module, "Site")
      .def(py::init([](std::string element, double offset, std::vector<Bond> bonds,
                       const Array<int32_t>& nodes, const Array<int32_t>& terms,
                       const Array<double>& weights, Embedding embedding) {
             return Site{std::move(element),      offset,
                         std::move(bonds),        to_records<Node>(nodes),
                         to_records<Term>(terms), to_numbers(weights),
                         std::move(embedding)};
           }),
           "element"_a, "offset"_a, "bonds"_a, "nodes"_a, "terms"_a, "weights"_a,
           "embedding"_a = Embedding{})
      .def_readonly("element", &Site::element)
      .def_readonly("offset", &Site::offset)
      .def_readonly("bonds", &Site::bonds)
      .def_property_readonly("nodes", table_of(&Site::nodes))
      .def_property_readonly("terms", table_of(&Site::terms))
      .def_property_readonly("weights", [](const Site& site) { return to_array(site.weights); })
      .def_readonly("embedding", &Site::embedding);
}

}  // namespace

void bind_model(py::module_& module) {
  bind_embedding(module);
  bind_bond(module);
  bind_site(module);
  bind_uncertainty(module);
  py::class_<Model>(module, "Model")
      .def(py::init([](Sites sites, std::string metadata, Sites response, Uncertainty uncertainty) {
             Model model{std::move(sites), std::move(response), std::move(metadata),
                         std::move(uncertainty)};
             validate(model);
             return model;
           }),
           "sites"_a, "metadata"_a, "response"_a = Sites{}, "uncertainty"_a = Uncertainty{})
      .def_readonly("uncertainty", &Model::uncertainty)
      .def_readonly("response", &Model::response)
      .def_readonly("sites", &Model::sites)
      .def_property_readonly("metadata",
                             [](const Model& model) { return py::bytes(model.metadata); })
      .def_property_readonly("cutoff",
                             [](const Model& model) {
                               return std::max(longest_cutoff(model.sites),
                                               longest_cutoff(model.response));
                             })
      .def("to_bytes", [](const Model& model) { return py::bytes(serialise(model)); });
  module.def("parse_model", parse_model, "data"_a, "name"_a);
  module.def("read_model", read_model, "path"_a);
  module.attr("FORMAT_VERSION") = kFormatVersion;
  module.attr("MAX_DENSITY_L") = kMaxDensityL;
  module.attr("MAX_COUPLED_L") = kMaxCoupledL;
  module.attr("MAX_INTERVALS") = kMaxIntervals;
  module.attr("MAX_ELEMENTS") = kMaxElements;
  module.attr("MAX_CUTOFF") = kMaxCutoff;
}

}  // namespace deltace::python
