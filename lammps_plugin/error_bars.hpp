// A model's force errors in LAMMPS, as the per-atom quantity that `fix pair` extracts.
#pragma once

#include <vector>

#include "deltace/error_evaluator.hpp"
#include "host.hpp"

namespace LAMMPS_NS {
class Comm;
class Pair;
}  // namespace LAMMPS_NS

namespace deltace {

class ErrorBars {
 public:
  /// Throws Error if the model has none, or if `comm` is not as our headers have it.
  ErrorBars(const Host& host, LAMMPS_NS::Comm& comm, const Model& model, int threads);

  /// All ranks call this together, with or without atoms. `pair` must forward its reverse
  /// communication to `pack` and `unpack`. Throws AtomError.
  void compute(const Atoms& atoms, LAMMPS_NS::Comm& comm, LAMMPS_NS::Pair& pair);

  /// By local atom, from the last `compute`.
  double* values() { return values_.data(); }

  int pack(int count, int first, double* buffer) const;
  void unpack(int count, const int* atoms, const double* buffer);
  size_t memory_usage() const;

 private:
  Host host_;
  ErrorEvaluator evaluator_;
  std::vector<double> rows_, values_;
};

}  // namespace deltace
