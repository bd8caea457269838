#pragma once

#include <vector>

#include "deltace/evaluator.hpp"
#include "deltace/neighbour_list.hpp"

namespace deltace {

/// An Evaluator with its own neighbour list. Arrays and errors count the atoms of the structure.
class StructureEvaluator {
 public:
  StructureEvaluator(const Model& model, const Options& options, double skin);

  /// As Evaluator::compute, but overwrites the arrays.
  Totals compute(const Structure& structure, const PerAtom& out);

  /// As Evaluator::design, but overwrites the 7 + 3 * count rows.
  void design(const Structure& structure, double* rows, const DesignOptions& options = {});

  BlockMatrix hessian(const Structure& structure);

  const Evaluator& evaluator() const { return evaluator_; }
  const NeighbourList& neighbour_list() const { return list_; }

 private:
  [[noreturn]] void rethrow_for_owners(const AtomError& error) const;

  Evaluator evaluator_;
  NeighbourList list_;
  std::array<std::vector<double>, 4> with_images_;
};

}  // namespace deltace
