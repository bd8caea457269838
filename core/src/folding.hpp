// From the atoms and images of a neighbour list back to the atoms of its structure.
#pragma once

#include <algorithm>

#include "deltace/structure_evaluator.hpp"
#include "per_atom.hpp"

namespace deltace {

/// Returns task(atoms), with errors that count the atoms of the structure.
template <class Task>
auto with_list(NeighbourList& list, const Structure& structure, Task task) {
  const Atoms atoms = list.update(structure);
  try {
    return task(atoms);
  } catch (const AtomError& error) {
    const std::vector<int>& owners = list.owners();
    throw AtomError(owners[error.atom], error.neighbour < 0 ? -1 : owners[error.neighbour],
                    error.what());
  }
}

/// Returns task(atoms, arrays with images), and overwrites `out` with their sums by owner.
template <class Task>
Totals folded(NeighbourList& list, ImageArrays& with_images, const Structure& structure,
              const PerAtom& out, Task task) {
  PerAtom unfolded;
  Totals totals = with_list(list, structure, [&](const Atoms& atoms) {
    for (size_t f = 0; f < kPerAtomFields.size(); ++f) {
      const auto [array, width] = kPerAtomFields[f];
      if (!(out.*array)) continue;
      with_images[f].assign(atoms.count * width, 0);
      unfolded.*array = with_images[f].data();
    }
    return task(atoms, unfolded);
  });
  for (const auto [array, width] : kPerAtomFields) {
    double* target = out.*array;
    if (!target) continue;
    std::fill_n(target, structure.count * width, 0);
    const double* source = unfolded.*array;
    for (const int owner : list.owners()) {
      for (size_t k = 0; k < width; ++k) target[owner * width + k] += *source++;
    }
  }
  for (int* atom : {&totals.departure.atom, &totals.departure.neighbour}) {
    if (*atom >= 0) *atom = list.owners()[*atom];
  }
  return totals;
}

/// Gives each image the `width` numbers of its owner.
inline const double* by_image(const NeighbourList& list, const double* by_owner, size_t width,
                              std::vector<double>& copy) {
  copy.resize(width * list.owners().size());
  double* target = copy.data();
  for (const int owner : list.owners())
    target = std::copy_n(by_owner + owner * width, width, target);
  return copy.data();
}

}  // namespace deltace
