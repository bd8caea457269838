// StructureEvaluator for the arrays of an ase.Atoms, with results in ASE's order and signs.
#include <algorithm>
#include <cstring>
#include <mutex>
#include <optional>

#include "ase_conventions.hpp"
#include "bindings.hpp"
#include "deltace/structure_evaluator.hpp"

namespace deltace::python {
namespace {

using namespace pybind11::literals;

class AseEvaluator {
 public:
  AseEvaluator(const Model& model, std::vector<std::string> symbols, int threads, double skin,
               std::string instruction_set)
      : evaluator_(model, {threads, std::move(instruction_set)}, skin),
        elements_(model, std::move(symbols)) {}

  py::tuple compute(const Array<int64_t>& numbers, const Array<double>& positions,
                    const Array<double>& cell, const Array<bool>& periodic, bool atom_virials) {
    const py::ssize_t count = numbers.size(), virial_count = atom_virials ? count : 0;
    Array<double> energies(count), forces({count, py::ssize_t(3)}), virial(6),
        virials({virial_count, py::ssize_t(6)});
    const PerAtom out{forces.mutable_data(), energies.mutable_data(),
                      atom_virials ? virials.mutable_data() : nullptr, nullptr};
    Totals totals;
    run(numbers, positions, cell, periodic, [&](const Structure& structure) {
      totals = evaluator_.compute(structure, out);
      for (py::ssize_t k = 0; k < virial_count; ++k) to_voigt(out.virials + 6 * k);
    });
    to_voigt(totals.virial.data());
    std::copy_n(totals.virial.data(), 6, virial.mutable_data());
    return py::make_tuple(totals.energy, energies, forces, virial, virials);
  }

  Array<double> design(const Array<int64_t>& numbers, const Array<double>& positions,
                       const Array<double>& cell, const Array<bool>& periodic, size_t varied,
                       const std::optional<Array<double>>& scales, bool energy_only) {
    if (scales && scales->size() != numbers.size()) throw Error("there must be a scale per atom");
    const DesignOptions options{varied, scales ? scales->data() : nullptr, energy_only};
    const py::ssize_t width = evaluator_.evaluator().term_count();
    Array<double> table({energy_only ? 1 : 7 + 3 * numbers.size(), width});
    double* const rows = table.mutable_data();
    run(numbers, positions, cell, periodic, [&](const Structure& structure) {
      evaluator_.design(structure, rows, options);
      if (!energy_only) std::swap_ranges(rows + 4 * width, rows + 5 * width, rows + 6 * width);
    });
    return table;
  }

  py::tuple hessian(const Array<int64_t>& numbers, const Array<double>& positions,
                    const Array<double>& cell, const Array<bool>& periodic) {
    auto owned = std::make_unique<BlockMatrix>();
    BlockMatrix& matrix = *owned;
    run(numbers, positions, cell, periodic,
        [&](const Structure& structure) { matrix = evaluator_.hessian(structure); });
    const py::capsule owner(owned.get(),
                            [](void* held) { delete static_cast<BlockMatrix*>(held); });
    static_cast<void>(owned.release());
    const auto view = [&](const auto& items) {
      return py::array(items.size(), items.data(), owner);
    };
    return py::make_tuple(view(matrix.blocks), view(matrix.columns), view(matrix.row_starts));
  }

  const StructureEvaluator& core() const { return evaluator_; }

 private:
  template <class Task>
  void run(const Array<int64_t>& numbers, const Array<double>& positions, const Array<double>& cell,
           const Array<bool>& periodic, Task task) {
    if (positions.size() != 3 * numbers.size() || cell.size() != 9 || periodic.size() != 3) {
      throw StructureError("positions, cell or periodicity have the wrong shape");
    }
    Structure structure{int(numbers.size()), positions.data(), nullptr, {}, {}};
    std::memcpy(&structure.cell, cell.data(), sizeof structure.cell);
    std::copy_n(periodic.data(), 3, structure.periodic.begin());
    const int64_t* const number_of = numbers.data();

    const py::gil_scoped_release released;
    const std::lock_guard lock(mutex_);
    try {
      sites_.resize(structure.count);
      elements_.find_sites(number_of, structure.count, sites_.data());
      structure.sites = sites_.data();
      task(structure);
    } catch (const AtomError& error) {
      throw StructureError(elements_.describe(error, number_of));
    }
  }

  StructureEvaluator evaluator_;
  Elements elements_;
  std::vector<int> sites_;
  std::mutex mutex_;
};

}  // namespace

void bind_evaluator(py::module_& module) {
  module.def("instruction_sets", instruction_sets);
  py::class_<AseEvaluator>(module, "Evaluator")
      .def(py::init<const Model&, std::vector<std::string>, int, double, std::string>(), "model"_a,
           "symbols"_a, "threads"_a = 1, "skin"_a = 0.0, "instruction_set"_a = "",
           py::call_guard<py::gil_scoped_release>())
      .def("compute", &AseEvaluator::compute)
      .def("hessian", &AseEvaluator::hessian)
      .def("design", &AseEvaluator::design, "numbers"_a, "positions"_a, "cell"_a, "pbc"_a,
           "varied"_a = 0, "scales"_a = py::none(), "energy_only"_a = false)
      .def_property_readonly(
          "instruction_set",
          [](const AseEvaluator& self) { return self.core().evaluator().instruction_set(); })
      .def_property_readonly("list_builds", [](const AseEvaluator& self) {
        return self.core().neighbour_list().builds();
      });
}

}  // namespace deltace::python
