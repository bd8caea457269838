// StructureEvaluator for the arrays of an ase.Atoms, with results in ASE's order and signs.
#include <algorithm>
#include <optional>

#include "deltace/structure_evaluator.hpp"
#include "structures.hpp"

namespace deltace::python {
namespace {

using namespace pybind11::literals;

using Optional = std::optional<Array<double>>;

class AseEvaluator {
 public:
  AseEvaluator(const Model& model, std::vector<std::string> symbols, int threads, double skin,
               std::string instruction_set)
      : evaluator_(model, {threads, std::move(instruction_set)}, skin),
        runner_(model.sites, std::move(symbols)) {}

  py::tuple compute(const Array<int64_t>& numbers, const Array<double>& positions,
                    const Array<double>& cell, const Array<bool>& periodic, bool atom_virials) {
    return runner_.results({numbers, positions, cell, periodic}, atom_virials,
                           [&](const Structure& structure, const PerAtom& out) {
                             return evaluator_.compute(structure, out);
                           });
  }

  Array<double> design(const Array<int64_t>& numbers, const Array<double>& positions,
                       const Array<double>& cell, const Array<bool>& periodic, size_t varied,
                       const Optional& scales, bool energy_only, bool by_atom,
                       const Optional& factors, const Optional& charge_factors) {
    const auto per_atom = [&](const Optional& given) {
      if (given && given->size() != numbers.size()) throw Error("there must be a factor per atom");
      return given ? given->data() : nullptr;
    };
    const DesignOptions options{varied, per_atom(scales), energy_only || by_atom, by_atom};
    Probe probe = factors ? to_probe(*factors) : Probe{};
    probe.charges = per_atom(charge_factors);
    const py::ssize_t width = evaluator_.evaluator().term_count();
    Array<double> table({py::ssize_t(options.height(numbers.size())), width});
    double* const rows = table.mutable_data();
    runner_.run({numbers, positions, cell, periodic}, [&](const Structure& structure) {
      evaluator_.design(structure, rows, options, probe);
      if (!options.energy_only)
        std::swap_ranges(rows + 4 * width, rows + 5 * width, rows + 6 * width);
    });
    return table;
  }

  py::tuple hessian(const Array<int64_t>& numbers, const Array<double>& positions,
                    const Array<double>& cell, const Array<bool>& periodic) {
    auto owned = std::make_unique<BlockMatrix>();
    BlockMatrix& matrix = *owned;
    runner_.run({numbers, positions, cell, periodic},
                [&](const Structure& structure) { matrix = evaluator_.hessian(structure); });
    const py::capsule owner(owned.get(),
                            [](void* held) { delete static_cast<BlockMatrix*>(held); });
    static_cast<void>(owned.release());
    const auto view = [&](const auto& items) {
      return py::array(items.size(), items.data(), owner);
    };
    return py::make_tuple(view(matrix.blocks), view(matrix.columns), view(matrix.row_starts));
  }

  const std::string& departure() const { return runner_.departure(); }
  const StructureEvaluator& core() const { return evaluator_; }

 private:
  StructureEvaluator evaluator_;
  StructureRunner runner_;
};

}  // namespace

void bind_evaluator(py::module_& module) {
  module.def("instruction_sets", instruction_sets);
  py::class_<AseEvaluator>(module, "Evaluator")
      .def(py::init<const Model&, std::vector<std::string>, int, double, std::string>(), "model"_a,
           "symbols"_a, "threads"_a = 1, "skin"_a = 0.0, "instruction_set"_a = "",
           py::call_guard<py::gil_scoped_release>())
      .def("compute", &AseEvaluator::compute)
      .def_property_readonly("departure", &AseEvaluator::departure)
      .def("hessian", &AseEvaluator::hessian)
      .def("design", &AseEvaluator::design, "numbers"_a, "positions"_a, "cell"_a, "pbc"_a,
           "varied"_a = 0, "scales"_a = py::none(), "energy_only"_a = false, "by_atom"_a = false,
           "probe"_a = py::none(), "charge_factors"_a = py::none())
      .def_property_readonly(
          "instruction_set",
          [](const AseEvaluator& self) { return self.core().evaluator().instruction_set(); })
      .def_property_readonly("list_builds", [](const AseEvaluator& self) {
        return self.core().neighbour_list().builds();
      });
}

}  // namespace deltace::python
