// ManyEvaluator for the joined arrays of many ase.Atoms, with results in ASE's order and signs.
#include "deltace/many_evaluator.hpp"

#include <cstring>
#include <mutex>
#include <numeric>

#include "ase_conventions.hpp"
#include "bindings.hpp"

namespace deltace::python {
namespace {

using namespace pybind11::literals;

class AseManyEvaluator {
 public:
  AseManyEvaluator(const Model& model, std::vector<std::string> symbols, int threads, double skin)
      : evaluator_(model, {threads, ""}, skin), elements_(model.sites, std::move(symbols)) {}

  py::tuple compute(const Array<int>& counts, const Array<int64_t>& numbers,
                    const Array<double>& positions, const Array<double>& cells,
                    const Array<bool>& periodic, const py::sequence& labels) {
    const py::ssize_t size = counts.size(), total = numbers.size();
    const int* const count_of = counts.data();
    if (positions.size() != 3 * total || cells.size() != 9 * size || periodic.size() != 3 * size ||
        std::any_of(count_of, count_of + size, [](int count) { return count < 0; }) ||
        std::accumulate(count_of, count_of + size, py::ssize_t(0)) != total) {
      throw StructureError("positions, cells or periodicity have the wrong shape");
    }
    Array<double> energies(size), site_energies(total), forces({total, py::ssize_t(3)}),
        virials({size, py::ssize_t(6)});
    const ManyResults out{energies.mutable_data(), virials.mutable_data(),
                          site_energies.mutable_data(), forces.mutable_data()};
    std::vector<int> sites(total);
    std::vector<Structure> structures(size);
    try {
      for (py::ssize_t s = 0, first = 0; s < size; first += count_of[s++]) {
        Structure& structure = structures[s];
        structure = {count_of[s], positions.data() + 3 * first, sites.data() + first, {}, {}};
        std::memcpy(&structure.cell, cells.data() + 9 * s, sizeof structure.cell);
        std::copy_n(periodic.data() + 3 * s, 3, structure.periodic.begin());
        try {
          elements_.find_sites(numbers.data() + first, count_of[s], sites.data() + first);
        } catch (const AtomError& error) {
          throw MemberError(s, error);
        }
      }
      const py::gil_scoped_release released;
      const std::lock_guard lock(mutex_);
      evaluator_.compute(structures, out);
    } catch (const MemberError& error) {
      const auto first = structures[error.structure].sites - sites.data();
      throw StructureError("structure " + std::string(py::str(labels[error.structure])) + ": " +
                           elements_.describe(error, numbers.data() + first));
    }
    for (py::ssize_t s = 0; s < size; ++s) to_voigt(out.virials + 6 * s);
    return py::make_tuple(energies, site_energies, forces, virials);
  }

  long builds() const { return evaluator_.builds(); }

 private:
  ManyEvaluator evaluator_;
  Elements elements_;
  std::mutex mutex_;
};

}  // namespace

void bind_many_evaluator(py::module_& module) {
  py::class_<AseManyEvaluator>(module, "ManyEvaluator")
      .def(py::init<const Model&, std::vector<std::string>, int, double>(), "model"_a, "symbols"_a,
           "threads"_a, "skin"_a, py::call_guard<py::gil_scoped_release>())
      .def("compute", &AseManyEvaluator::compute)
      .def_property_readonly("list_builds", &AseManyEvaluator::builds);
}

}  // namespace deltace::python
