#include "deltace/error_evaluator.hpp"

#include <cmath>

namespace deltace {
namespace {

const Committee& committee_of(const Model& model) {
  if (model.uncertainty.committee.sites.empty()) throw ModelError(kNoErrorBars);
  validate(model);
  return model.uncertainty.committee;
}

}  // namespace

ErrorEvaluator::ErrorEvaluator(const Model& model, const Options& options)
    : evaluator_(committee_of(model), options),
      force_scales_(model.uncertainty.committee.force_scales),
      energy_scale_(model.uncertainty.committee.energy_scale) {}

void ErrorEvaluator::add_rows(const Atoms& atoms, double* rows) {
  PerAtom out;
  out.committee = rows;
  evaluator_.compute(atoms, out);
}

double ErrorEvaluator::force_error(const double* row, int site) const {
  double squares = 0;
  for (const double* member = row + kOwnErrors; member < row + kCommitteeRow; member += 4) {
    squares += member[0] * member[0] + member[1] * member[1] + member[2] * member[2];
  }
  return std::sqrt(force_scales_[site] * force_scales_[site] * squares / 3 + row[0] * row[0]);
}

double ErrorEvaluator::energy_error(const double* rows, size_t count) const {
  double own = 0, members[kMaxMembers] = {};
  for (const double* row = rows; row < rows + count * kCommitteeRow; row += kCommitteeRow) {
    own += row[1];
    for (int k = 0; k < kMaxMembers; ++k) members[k] += row[kOwnErrors + 4 * k + 3];
  }
  double squares = 0;
  for (const double energy : members) squares += energy * energy;
  return std::sqrt(energy_scale_ * energy_scale_ * squares + own * own);
}

}  // namespace deltace
