// Many ase.Atoms whose atoms follow one another in the arrays, for the evaluators of the core.
#pragma once

#include <cstring>
#include <mutex>
#include <numeric>

#include "ase_conventions.hpp"
#include "bindings.hpp"
#include "deltace/many_evaluator.hpp"

namespace deltace::python {

struct JoinedArrays {
  const Array<int>& counts;
  const Array<int64_t>& numbers;
  const Array<double>& positions;
  const Array<double>& cells;
  const Array<bool>& periodic;
  const py::sequence& labels;  ///< What an error calls each structure.
};

class JoinedRunner {
 public:
  explicit JoinedRunner(Elements elements) : elements_(std::move(elements)) {}

  /// Calls task(structures) without the GIL, one at a time, and names the atoms in its errors.
  template <class Task>
  void run(const JoinedArrays& arrays, Task task) {
    const auto& [counts, numbers, positions, cells, periodic, labels] = arrays;
    const py::ssize_t size = counts.size(), total = numbers.size();
    const int* const count_of = counts.data();
    if (positions.size() != 3 * total || cells.size() != 9 * size || periodic.size() != 3 * size ||
        std::any_of(count_of, count_of + size, [](int count) { return count < 0; }) ||
        std::accumulate(count_of, count_of + size, py::ssize_t(0)) != total) {
      throw StructureError("positions, cells or periodicity have the wrong shape");
    }
    std::vector<int> sites(total);
    std::vector<Structure> structures(size);
    try {
      for (py::ssize_t s = 0, first = 0; s < size; first += count_of[s++]) {
        Structure& structure = structures[s];
        structure = {count_of[s], positions.data() + 3 * first, sites.data() + first, {}, {}};
        std::memcpy(&structure.cell, cells.data() + 9 * s, sizeof structure.cell);
        std::copy_n(periodic.data() + 3 * s, 3, structure.periodic.begin());
        try {
          elements_.find_sites(numbers.data() + first, count_of[s], sites.data() + first);
        } catch (const AtomError& error) {
          throw MemberError(s, error);
        }
      }
      const py::gil_scoped_release released;
      const std::lock_guard lock(mutex_);
      task(structures);
    } catch (const MemberError& error) {
      throw StructureError(describe(arrays, error));
    }
  }

  std::string describe(const JoinedArrays& arrays, const MemberError& error) const {
    const int* const counts = arrays.counts.data();
    const auto first = std::accumulate(counts, counts + error.structure, py::ssize_t(0));
    return "structure " + std::string(py::str(arrays.labels[error.structure])) + ": " +
           elements_.describe(error, arrays.numbers.data() + first);
  }

 private:
  Elements elements_;
  std::mutex mutex_;
};

}  // namespace deltace::python
