// Evaluates many structures at once, such as the beads of a ring polymer or a list to be screened.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "deltace/evaluator.hpp"
#include "deltace/neighbour_list.hpp"

namespace deltace {

/// One of many structures cannot be evaluated. `atom` is -1 if the fault is not an atom's.
struct MemberError : AtomError {
  MemberError(size_t index, const AtomError& error) : AtomError(error), structure(index) {}
  size_t structure;
};

/// Arrays that an evaluation overwrites. The atoms of all structures follow one another.
struct ManyResults {
  double* energies;       ///< [structures]
  double* virials;        ///< [structures][6], as in Totals.
  double* site_energies;  ///< [atoms]
  double* forces;         ///< [atoms][3]
};

/// Small structures share vectors of the kernels and get one thread; large ones get several.
///
/// A structure that has hardly moved from the one at its place in the call before keeps a neighbour
/// list with a skin, up to about kMaxKeptBytes for all of them. One call at a time.
class ManyEvaluator {
 public:
  static constexpr size_t kMaxKeptBytes = size_t(512) << 20;

  ManyEvaluator(const Model& model, const Options& options, double skin);
  ~ManyEvaluator();

  /// Returns a Departure of one structure, if any has one. Throws MemberError; `out` is then
  /// unspecified.
  std::optional<MemberError> compute(const std::vector<Structure>& structures,
                                     const ManyResults& out);

  /// Neighbour lists built so far.
  long builds() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace deltace
