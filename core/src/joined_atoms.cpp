#include "joined_atoms.hpp"

#include <algorithm>

namespace deltace {

void JoinedAtoms::clear() {
  positions_.clear();
  types_.clear();
  centres_.clear();
  counts_.clear();
  entry_count_ = 0;
}

void JoinedAtoms::append(const Atoms& part) {
  last_ = part;
  const int first = int(types_.size());
  positions_.insert(positions_.end(), part.positions, part.positions + 3 * size_t(part.count));
  types_.insert(types_.end(), part.types, part.types + part.count);
  counts_.insert(counts_.end(), part.neighbour_counts, part.neighbour_counts + part.count);
  for (int k = 0; k < part.centre_count; ++k) {
    const int centre = part.centres[k], count = part.neighbour_counts[centre];
    centres_.push_back(first + centre);
    if (entries_.size() < entry_count_ + count) entries_.resize(entry_count_ + count);
    std::transform(part.neighbours[centre], part.neighbours[centre] + count,
                   entries_.data() + entry_count_, [first](int atom) { return first + atom; });
    entry_count_ += count;
  }
}

Atoms JoinedAtoms::view() {
  if (lists_.size() < types_.size()) lists_.resize(types_.size());
  const int* next = entries_.data();
  for (const int centre : centres_) {
    lists_[centre] = next;
    next += counts_[centre];
  }
  Atoms atoms = last_;  // for the table of types, which all parts share
  atoms.count = int(types_.size());
  atoms.positions = positions_.data();
  atoms.types = types_.data();
  atoms.centre_count = int(centres_.size());
  atoms.centres = centres_.data();
  atoms.neighbour_counts = counts_.data();
  atoms.neighbours = lists_.data();
  return atoms;
}

}  // namespace deltace
