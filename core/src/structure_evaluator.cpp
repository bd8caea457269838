#include "deltace/structure_evaluator.hpp"

#include <algorithm>

#include "per_atom.hpp"

namespace deltace {

StructureEvaluator::StructureEvaluator(const Model& model, const Options& options, double skin)
    : evaluator_(model, options), list_(model.cutoff(), skin) {}

Totals StructureEvaluator::compute(const Structure& structure, const PerAtom& out) {
  const Atoms atoms = list_.update(structure);
  PerAtom unfolded;
  for (size_t f = 0; f < kPerAtomFields.size(); ++f) {
    const auto [array, width] = kPerAtomFields[f];
    if (!(out.*array)) continue;
    with_images_[f].assign(atoms.count * width, 0);
    unfolded.*array = with_images_[f].data();
  }
  Totals totals;
  try {
    totals = evaluator_.compute(atoms, unfolded);
  } catch (const AtomError& error) {
    rethrow_for_owners(error);
  }
  for (const auto [array, width] : kPerAtomFields) {
    double* target = out.*array;
    if (!target) continue;
    std::fill_n(target, structure.count * width, 0);
    const double* source = unfolded.*array;
    for (const int owner : list_.owners()) {
      for (size_t k = 0; k < width; ++k) target[owner * width + k] += *source++;
    }
  }
  return totals;
}

void StructureEvaluator::design(const Structure& structure, double* rows,
                                const DesignOptions& options) {
  const Atoms atoms = list_.update(structure);
  const size_t height = options.energy_only ? 1 : 7 + 3 * size_t(structure.count);
  std::fill_n(rows, height * evaluator_.term_count(), 0);
  try {
    evaluator_.design(atoms, list_.owners().data(), rows, options);
  } catch (const AtomError& error) {
    rethrow_for_owners(error);
  }
}

BlockMatrix StructureEvaluator::hessian(const Structure& structure) {
  const Atoms atoms = list_.update(structure);
  try {
    return evaluator_.hessian(atoms, list_.owners().data(), structure.count);
  } catch (const AtomError& error) {
    rethrow_for_owners(error);
  }
}

void StructureEvaluator::rethrow_for_owners(const AtomError& error) const {
  const std::vector<int>& owners = list_.owners();
  throw AtomError(owners[error.atom], error.neighbour < 0 ? -1 : owners[error.neighbour],
                  error.what());
}

}  // namespace deltace
