// ManyEvaluator for the joined arrays of many ase.Atoms, with results in ASE's order and signs.
#include "deltace/many_evaluator.hpp"

#include "joined_structures.hpp"

namespace deltace::python {
namespace {

using namespace pybind11::literals;

class AseManyEvaluator {
 public:
  AseManyEvaluator(const Model& model, std::vector<std::string> symbols, int threads, double skin)
      : evaluator_(model, {threads, ""}, skin),
        runner_(Elements(model.sites, std::move(symbols))) {}

  py::tuple compute(const Array<int>& counts, const Array<int64_t>& numbers,
                    const Array<double>& positions, const Array<double>& cells,
                    const Array<bool>& periodic, const py::sequence& labels) {
    const py::ssize_t size = counts.size(), total = numbers.size();
    Array<double> energies(size), site_energies(total), forces({total, py::ssize_t(3)}),
        virials({size, py::ssize_t(6)});
    const ManyResults out{energies.mutable_data(), virials.mutable_data(),
                          site_energies.mutable_data(), forces.mutable_data()};
    const JoinedArrays arrays{counts, numbers, positions, cells, periodic, labels};
    std::optional<MemberError> found;
    runner_.run(arrays,
                [&](const auto& structures) { found = evaluator_.compute(structures, out); });
    departure_ = found ? runner_.describe(arrays, *found) : "";
    for (py::ssize_t s = 0; s < size; ++s) to_voigt(out.virials + 6 * s);
    return py::make_tuple(energies, site_energies, forces, virials);
  }

  const std::string& departure() const { return departure_; }
  long builds() const { return evaluator_.builds(); }

 private:
  ManyEvaluator evaluator_;
  JoinedRunner runner_;
  std::string departure_;  ///< Guarded by the GIL.
};

}  // namespace

void bind_many_evaluator(py::module_& module) {
  py::class_<AseManyEvaluator>(module, "ManyEvaluator")
      .def(py::init<const Model&, std::vector<std::string>, int, double>(), "model"_a, "symbols"_a,
           "threads"_a, "skin"_a, py::call_guard<py::gil_scoped_release>())
      .def("compute", &AseManyEvaluator::compute)
      .def_property_readonly("departure", &AseManyEvaluator::departure)
      .def_property_readonly("list_builds", &AseManyEvaluator::builds);
}

}  // namespace deltace::python
