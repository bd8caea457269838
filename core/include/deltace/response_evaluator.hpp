// The response of a whole system, from those of its atoms. docs/mathematics.md has the formulas.
#pragma once

#include <functional>
#include <vector>

#include "deltace/evaluator.hpp"

namespace deltace {

/// What a dipole needs beyond the atoms' surroundings.
struct WholeSystem {
  /// [count][3], read for centres only: where the charges sit, with no jump at the cell's faces.
  const double* positions = nullptr;
  double charge = 0;
  /// Optional: replaces each number by its sum over all processes, which call it together.
  std::function<void(double* numbers, int count)> sum;
};

/// Which responses a model has terms for.
struct ResponseContents {
  bool charges = false;
  bool varying_charges = false;  ///< Whether they depend on the surroundings, not just the element.
  bool dipole = false;           ///< From charges or from dipoles of the atoms.
  bool polarizability = false;
};

ResponseContents contents_of(const Sites& response);

/// The probe whose energy is that in a static field, in V/Å: -field μ - ½ field α field.
Probe field_probe(const Vector3& field);

/// All atoms' charges are shifted alike, so that they sum to the system's. Atoms::scale_of_type and
/// Atoms::probe are ignored. One call at a time.
class ResponseEvaluator {
 public:
  /// Throws ModelError if the model has no response.
  explicit ResponseEvaluator(const Model& model, const Options& options = {});

  /// The total over all processes.
  Response respond(const Atoms& atoms, const WholeSystem& system);

  /// As Evaluator::compute, for the energy probe.dipole · μ + probe.polarizability : α. Returns
  /// this process's share. Calls WholeSystem::sum only if the model or the system has charges.
  Totals couple(const Atoms& atoms, const WholeSystem& system, const Probe& probe, PerAtom out);

  /// By atom, for the centres of the last call. The dipoles lack the charges' part.
  const std::vector<Response>& by_atom() const { return by_atom_; }
  const ResponseContents& contents() const { return contents_; }
  size_t memory_usage() const;

 private:
  /// Lists the centres that have a site, and returns the view that the kernels get.
  Atoms prepare(const Atoms& atoms);
  void shift_charges(const WholeSystem& system);

  Evaluator evaluator_;
  ResponseContents contents_;
  std::vector<int> centres_;
  std::vector<Response> by_atom_;
  std::vector<double> charge_factors_;
};

}  // namespace deltace
