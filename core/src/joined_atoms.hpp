#pragma once

#include <vector>

#include "deltace/evaluator.hpp"

namespace deltace {

/// Copies of several views from NeighbourList, as one view in which they do not see each other.
class JoinedAtoms {
 public:
  void clear();
  void append(const Atoms& part);
  /// Lasts until the next change.
  Atoms view();

 private:
  Atoms last_;
  std::vector<double> positions_;
  std::vector<int> types_, centres_, counts_, entries_;
  size_t entry_count_ = 0;
  std::vector<const int*> lists_;
};

}  // namespace deltace
