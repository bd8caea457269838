#include "deltace/structure_evaluator.hpp"

#include <cmath>

#include "folding.hpp"

namespace deltace {

StructureEvaluator::StructureEvaluator(const Model& model, const Options& options, double skin)
    : evaluator_(model, options), list_(longest_cutoff(model.sites), skin) {}

Totals StructureEvaluator::compute(const Structure& structure, const PerAtom& out) {
  return folded(list_, with_images_, structure, out, [&](const Atoms& atoms, const PerAtom& sums) {
    return evaluator_.compute(atoms, sums);
  });
}

void StructureEvaluator::design(const Structure& structure, double* rows,
                                const DesignOptions& options, const Probe& probe) {
  std::fill_n(rows, options.height(structure.count) * evaluator_.term_count(), 0);
  with_list(list_, structure, [&](Atoms atoms) {
    std::vector<double> charges;
    atoms.probe = probe;
    if (probe.charges) atoms.probe.charges = by_image(list_, probe.charges, 1, charges);
    evaluator_.design(atoms, list_.owners().data(), rows, options);
  });
}

BlockMatrix StructureEvaluator::hessian(const Structure& structure) {
  return with_list(list_, structure, [&](const Atoms& atoms) {
    return evaluator_.hessian(atoms, list_.owners().data(), structure.count);
  });
}

StructureErrors::StructureErrors(const Model& model, const Options& options, double skin)
    : evaluator_(model, options), list_(longest_cutoff(model.sites), skin) {}

double StructureErrors::compute(const Structure& structure, double* force_errors) {
  rows_.resize(std::max<size_t>(structure.count, 1) * kCommitteeRow);
  PerAtom out;
  out.committee = rows_.data();
  folded(list_, with_images_, structure, out, [&](const Atoms& atoms, const PerAtom& sums) {
    evaluator_.add_rows(atoms, sums.committee);
    return Totals{};
  });
  const double energy_error = evaluator_.energy_error(rows_.data(), structure.count);
  for (int atom = 0; atom < structure.count; ++atom) {
    force_errors[atom] =
        evaluator_.force_error(&rows_[atom * size_t(kCommitteeRow)], structure.sites[atom]);
    if (std::isfinite(force_errors[atom] + energy_error)) continue;
    throw AtomError(atom, -1, "has an error bar that is not finite");
  }
  return energy_error;
}

StructureResponder::StructureResponder(const Model& model, const Options& options, double skin)
    : evaluator_(model, options), list_(longest_cutoff(model.response), skin) {}

Response StructureResponder::respond(const Structure& structure, double charge, Response* by_atom) {
  return with_list(list_, structure, [&](const Atoms& atoms) {
    const Response total = evaluator_.respond(atoms, whole(structure, charge));
    for (int k = 0; by_atom && k < atoms.centre_count; ++k) {
      by_atom[list_.owners()[atoms.centres[k]]] = evaluator_.by_atom()[atoms.centres[k]];
    }
    return total;
  });
}

Totals StructureResponder::couple(const Structure& structure, double charge, const Probe& probe,
                                  const PerAtom& out) {
  return folded(list_, with_images_, structure, out, [&](const Atoms& atoms, const PerAtom& sums) {
    return evaluator_.couple(atoms, whole(structure, charge), probe, sums);
  });
}

WholeSystem StructureResponder::whole(const Structure& structure, double charge) {
  return {by_image(list_, structure.positions, 3, positions_), charge, nullptr};
}

}  // namespace deltace
