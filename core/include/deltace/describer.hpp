// The value of each term for each atom, and its derivatives, for use outside a potential.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "deltace/many_evaluator.hpp"

namespace deltace {

/// Arrays that start as zeros. Atoms are counted through all the structures. A row has
/// Describer::row_size() numbers.
struct Descriptors {
  double* values = nullptr;  ///< A row for each atom.
  /// Optional: the row of `values` that each atom adds to. No two structures may share a row.
  const int64_t* rows = nullptr;
  /// Optional: six rows for each atom, by a symmetric strain: xx yy zz yz xz xy.
  double* by_strain = nullptr;
  /// Optional: three rows for each pair, by the position of its second atom.
  double* by_positions = nullptr;
  /// With `by_positions`: [atoms + 1], the running sum of Describer::count_pairs, from 0.
  const int64_t* pair_starts = nullptr;
  int64_t* pairs = nullptr;  ///< With `by_positions`: [pair][2], filled in sorted order.
};

/// Results are the same for any number of threads. One call at a time.
class Describer {
 public:
  /// There is one site for each element, each with columns of its own, or one site for them all.
  /// A feature is a term times its weight. A site's terms are `components` runs of equal length,
  /// and a row is [component][column]. Throws ModelError, or Error for bad options.
  Describer(const std::vector<std::string>& elements, Sites sites, int components,
            const Options& options);
  ~Describer();

  size_t row_size() const;

  /// For each atom, how many atoms its features depend on: itself, and those with an image within
  /// the longest cutoff. Throws MemberError.
  void count_pairs(const std::vector<Structure>& structures, int64_t* counts);

  /// Throws MemberError; `out` is then unspecified.
  void compute(const std::vector<Structure>& structures, const Descriptors& out);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace deltace
