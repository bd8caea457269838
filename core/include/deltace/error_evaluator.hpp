// Error bars, from the spread of a model's committee. docs/errors.md has the formulas.
#pragma once

#include <vector>

#include "deltace/evaluator.hpp"

namespace deltace {

/// An error needs the sum of the rows of an atom and all its images, which the caller forms.
/// One call at a time.
class ErrorEvaluator {
 public:
  /// Throws ModelError if the model has no committee.
  explicit ErrorEvaluator(const Model& model, const Options& options = {});

  /// Adds to `rows`, [Atoms::count][kCommitteeRow]. Throws as Evaluator::compute.
  void add_rows(const Atoms& atoms, double* rows);

  /// One standard deviation of a component of the force on the atom whose summed row this is.
  double force_error(const double* row, int site) const;

  /// That of the total energy, from the rows of all atoms.
  double energy_error(const double* rows, size_t count) const;

  size_t memory_usage() const { return evaluator_.memory_usage(); }

 private:
  Evaluator evaluator_;
  std::vector<double> force_scales_;
  double energy_scale_;
};

}  // namespace deltace
