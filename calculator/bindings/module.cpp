#include "bindings.hpp"
#include "deltace/clebsch_gordan.hpp"
#include "deltace/error.hpp"
#include "deltace/model.hpp"

namespace deltace::python {
namespace {

void raise_as(const char* name, const std::exception& error) {
  // A path in the message need not be UTF-8.
  const auto message = py::reinterpret_steal<py::object>(PyUnicode_DecodeFSDefault(error.what()));
  py::set_error(py::module_::import("deltace.errors").attr(name), message);
}

void translate(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const ModelError& error) {
    raise_as("ModelError", error);
  } catch (const StructureError& error) {
    raise_as("StructureError", error);
  } catch (const Error& error) {
    raise_as("DeltaceError", error);
  }
}

Array<double> coupling_tensor(int a, int b, int c) {
  if (std::max({a, b, c}) > kMaxCoupledL || c < std::abs(a - b) || c > a + b) {
    throw py::value_error("these degrees do not couple");
  }
  return Array<double>({2 * a + 1, 2 * b + 1, 2 * c + 1}, clebsch_gordan_tensor(a, b, c).data());
}

}  // namespace
}  // namespace deltace::python

PYBIND11_MODULE(_core, module) {
  using namespace deltace::python;
  py::register_local_exception_translator(translate);
  bind_model(module);
  bind_evaluator(module);
  bind_many_evaluator(module);
  bind_describer(module);
  bind_responder(module);
  module.def("clebsch_gordan", coupling_tensor);
}
