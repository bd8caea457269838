#pragma once

#include <vector>

#include "deltace/error_evaluator.hpp"
#include "deltace/evaluator.hpp"
#include "deltace/neighbour_list.hpp"
#include "deltace/response_evaluator.hpp"

namespace deltace {

using ImageArrays = std::array<std::vector<double>, 5>;

/// An Evaluator with its own neighbour list. Arrays and errors count the atoms of the structure.
class StructureEvaluator {
 public:
  StructureEvaluator(const Model& model, const Options& options, double skin);

  /// As Evaluator::compute, but overwrites the arrays.
  Totals compute(const Structure& structure, const PerAtom& out);

  /// As Evaluator::design, but overwrites the rows.
  void design(const Structure& structure, double* rows, const DesignOptions& options = {},
              const Probe& probe = {});

  BlockMatrix hessian(const Structure& structure);

  const Evaluator& evaluator() const { return evaluator_; }
  const NeighbourList& neighbour_list() const { return list_; }

 private:
  Evaluator evaluator_;
  NeighbourList list_;
  ImageArrays with_images_;
};

/// Likewise an ErrorEvaluator.
class StructureErrors {
 public:
  StructureErrors(const Model& model, const Options& options, double skin);

  /// Sets each atom's error of a force component, and returns the error of the energy.
  double compute(const Structure& structure, double* force_errors);

 private:
  ErrorEvaluator evaluator_;
  NeighbourList list_;
  ImageArrays with_images_;
  std::vector<double> rows_;
};

/// Likewise a ResponseEvaluator. Charges sit at the structure's positions, as they are given.
class StructureResponder {
 public:
  StructureResponder(const Model& model, const Options& options, double skin);

  /// `by_atom` is optional.
  Response respond(const Structure& structure, double charge, Response* by_atom);

  /// As ResponseEvaluator::couple, but overwrites the arrays.
  Totals couple(const Structure& structure, double charge, const Probe& probe, const PerAtom& out);

 private:
  WholeSystem whole(const Structure& structure, double charge);

  ResponseEvaluator evaluator_;
  NeighbourList list_;
  ImageArrays with_images_;
  std::vector<double> positions_;
};

}  // namespace deltace
