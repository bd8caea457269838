#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace deltace::python {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

/// Calls `bind_uncertainty`, whose classes need its sites and are part of its Model.
void bind_model(py::module_& module);
void bind_evaluator(py::module_& module);
void bind_describer(py::module_& module);
void bind_uncertainty(py::module_& module);
void bind_responder(py::module_& module);
void bind_many_evaluator(py::module_& module);

}  // namespace deltace::python
