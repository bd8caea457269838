#pragma once

#include <cstddef>
#include <vector>

namespace deltace {

/// A square array by pair of types, in the form that LAMMPS reads and writes. It moves only if
/// its size changes.
template <class T>
class TypeTable {
 public:
  T** assign(size_t size, T value) {
    values_.assign(size * size, value);
    rows_.resize(size);
    for (size_t row = 0; row < size; ++row) rows_[row] = &values_[row * size];
    return rows_.data();
  }

 private:
  std::vector<T> values_;
  std::vector<T*> rows_;
};

}  // namespace deltace
