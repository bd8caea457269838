#include "error_bars.hpp"

#include <algorithm>

#include "comm.h"
#include "entry.hpp"
#include "host_check.hpp"

namespace deltace {

ErrorBars::ErrorBars(const Host& host, LAMMPS_NS::Comm& comm, const Model& model, int threads)
    : host_(host), evaluator_(model, {threads, ""}) {
  if (comm_matches(comm)) return;
  throw Error(std::string("this LAMMPS has another Comm class. ") + kRemedy);
}

void ErrorBars::compute(const Atoms& atoms, LAMMPS_NS::Comm& comm, LAMMPS_NS::Pair& pair) {
  // A rank without centres still passes on the rows of its ghosts.
  rows_.assign(size_t(host_.setting("nall")) * kCommitteeRow, 0);
  evaluator_.add_rows(atoms, rows_.data());
  comm.reverse_comm(&pair);

  const int* const types = host_.per_atom<int>("type");
  values_.assign(host_.setting("nlocal"), 0);
  for (size_t atom = 0; atom < values_.size(); ++atom) {
    const int site = atoms.site_of_type[types[atom]];
    if (site >= 0) values_[atom] = evaluator_.force_error(&rows_[atom * kCommitteeRow], site);
  }
}

int ErrorBars::pack(int count, int first, double* buffer) const {
  std::copy_n(rows_.data() + size_t(first) * kCommitteeRow, size_t(count) * kCommitteeRow, buffer);
  return count * kCommitteeRow;
}

void ErrorBars::unpack(int count, const int* atoms, const double* buffer) {
  for (int k = 0; k < count; ++k) {
    double* const row = &rows_[size_t(atoms[k]) * kCommitteeRow];
    for (int column = 0; column < kCommitteeRow; ++column) row[column] += *buffer++;
  }
}

size_t ErrorBars::memory_usage() const {
  return evaluator_.memory_usage() + (rows_.capacity() + values_.capacity()) * sizeof(double);
}

}  // namespace deltace
