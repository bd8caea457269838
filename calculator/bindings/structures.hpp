// One ase.Atoms at a time, for the evaluators of the core.
#pragma once

#include <cstring>
#include <mutex>

#include "ase_conventions.hpp"
#include "bindings.hpp"
#include "deltace/neighbour_list.hpp"

namespace deltace::python {

struct AseArrays {
  const Array<int64_t>& numbers;
  const Array<double>& positions;
  const Array<double>& cell;
  const Array<bool>& periodic;
};

class StructureRunner {
 public:
  StructureRunner(const Sites& sites, std::vector<std::string> symbols)
      : elements_(sites, std::move(symbols)) {}

  /// Calls task(structure) without the GIL, one at a time, and names the atoms in its errors.
  template <class Task>
  void run(const AseArrays& arrays, Task task) {
    const auto& [numbers, positions, cell, periodic] = arrays;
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

  /// The energy, site energies, forces, virial and per-atom virials of task(structure, out).
  template <class Task>
  py::tuple results(const AseArrays& arrays, bool atom_virials, Task task) {
    const py::ssize_t count = arrays.numbers.size(), virial_count = atom_virials ? count : 0;
    Array<double> energies(count), forces({count, py::ssize_t(3)}), virial(6),
        virials({virial_count, py::ssize_t(6)});
    const PerAtom out{forces.mutable_data(), energies.mutable_data(),
                      atom_virials ? virials.mutable_data() : nullptr};
    Totals totals;
    run(arrays, [&](const Structure& structure) {
      totals = task(structure, out);
      for (py::ssize_t k = 0; k < virial_count; ++k) to_voigt(out.virials + 6 * k);
    });
    departure_.clear();
    if (totals.departure.atom >= 0) {
      departure_ = elements_.describe(totals.departure.described(), arrays.numbers.data());
    }
    to_voigt(totals.virial.data());
    std::copy_n(totals.virial.data(), 6, virial.mutable_data());
    return py::make_tuple(totals.energy, energies, forces, virial, virials);
  }

  /// That of the last `results` in words, or nothing.
  const std::string& departure() const { return departure_; }

 private:
  Elements elements_;
  std::string departure_;  ///< Guarded by the GIL.
  std::vector<int> sites_;
  std::mutex mutex_;
};

/// From 12 numbers: the factors on the dipole, then those on the polarizability.
inline Probe to_probe(const Array<double>& factors) {
  if (factors.size() != 12) throw Error("a probe has 12 numbers");
  Probe probe;
  std::memcpy(&probe.dipole, factors.data(), sizeof probe.dipole);
  std::memcpy(&probe.polarizability, factors.data() + 3, sizeof probe.polarizability);
  return probe;
}

}  // namespace deltace::python
