#include "deltace/neighbour_list.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lattice.hpp"
#include "text.hpp"

namespace deltace {
namespace {

/// Cubic bins over a set of points. An axis with too many bins wraps around, so that empty space
/// costs no memory and one stray atom does not make the bins large.
class Grid {
 public:
  Grid(const std::vector<Vector3>& points, double edge) : edge_(edge) {
    Vector3 high = low_ = points.empty() ? Vector3{} : points[0];
    for (const Vector3& point : points) {
      for (int a = 0; a < 3; ++a) {
        low_[a] = std::min(low_[a], point[a]);
        high[a] = std::max(high[a], point[a]);
      }
    }
    for (int a = 0; a < 3; ++a) shape_[a] = long((high[a] - low_[a]) / edge) + 1;
    while (double(shape_[0]) * double(shape_[1]) * double(shape_[2]) > 2.0 * points.size() + 27) {
      long& longest = *std::max_element(shape_.begin(), shape_.end());
      longest = (longest + 1) / 2;
    }
  }

  int size() const { return int(shape_[0] * shape_[1] * shape_[2]); }

  int bin_of(const Vector3& point) const {
    long bin = 0;
    for (int a = 0; a < 3; ++a) {
      const long step = long((point[a] - low_[a]) / edge_);
      bin = bin * shape_[a] + (step < shape_[a] ? step : step % shape_[a]);
    }
    return int(bin);
  }

  /// Calls visit(other) once for the bin itself and for each bin that touches it.
  template <class Visit>
  void around(long bin, Visit visit) const {
    const std::array<long, 3> at{bin / shape_[2] / shape_[1], bin / shape_[2] % shape_[1],
                                 bin % shape_[2]};
    long steps[3][3];
    for (int a = 0; a < 3; ++a) {
      for (int k = 0; k < 3; ++k) steps[a][k] = (at[a] + shape_[a] + k - 1) % shape_[a];
    }
    for (int x = 0; x < std::min(shape_[0], 3L); ++x) {
      for (int y = 0; y < std::min(shape_[1], 3L); ++y) {
        for (int z = 0; z < std::min(shape_[2], 3L); ++z) {
          visit((steps[0][x] * shape_[1] + steps[1][y]) * shape_[2] + steps[2][z]);
        }
      }
    }
  }

 private:
  double edge_;
  Vector3 low_;
  std::array<long, 3> shape_;
};

void require_finite_positions(const Structure& structure) {
  for (size_t k = 0; k < 3 * size_t(structure.count); ++k) {
    if (std::abs(structure.positions[k]) < kMaxCoordinate) continue;
    throw AtomError(int(k / 3), -1,
                    text("has the coordinate ", structure.positions[k],
                         "; positions must be finite and within ", kMaxCoordinate, " Å"));
  }
}

}  // namespace

NeighbourList::NeighbourList(double cutoff, double skin)
    : cutoff_(cutoff), skin_(skin), identity_(kMaxElements) {
  if (!(skin >= 0 && skin <= kMaxCutoff)) {
    throw Error(text("the skin must be from 0 to ", kMaxCutoff, " Å, not ", skin));
  }
  std::iota(identity_.begin(), identity_.end(), 0);
}

Atoms NeighbourList::update(const Structure& structure) {
  const Matrix3 cell = complete_cell(structure);
  if (is_valid_for(structure, cell)) {
    place(structure, cell);
  } else {
    build(structure, cell);
  }
  Atoms atoms;
  atoms.count = int(owners_.size());
  atoms.positions = reinterpret_cast<const double*>(positions_.data());
  atoms.types = sites_.data();
  atoms.type_count = int(identity_.size());
  atoms.site_of_type = identity_.data();
  atoms.centre_count = int(centres_.size());
  atoms.centres = centres_.data();
  atoms.neighbour_counts = counts_.data();
  atoms.neighbours = lists_.data();
  return atoms;
}

/// A pair that was not listed was at least cutoff + skin apart. The strain shortens that by at most
/// its norm, and each atom's motion relative to the strained cell by at most its length.
bool NeighbourList::is_valid_for(const Structure& structure, const Matrix3& cell) const {
  if (!built_ || built_positions_.size() != 3 * size_t(structure.count) ||
      built_periodic_ != structure.periodic) {
    return false;
  }
  Matrix3 deformation;
  double strain_squared = 0;
  for (int a = 0; a < 3; ++a) {
    deformation[a] = built_inverse_[a] * cell;
    const Vector3 strain = deformation[a] - kIdentity[a];
    strain_squared += dot(strain, strain);
  }
  const double allowed = (skin_ - std::sqrt(strain_squared) * (cutoff_ + skin_)) / 2;
  if (allowed <= 0) return false;
  for (int atom = 0; atom < structure.count; ++atom) {
    const Vector3 moved = position_of(structure.positions, atom) -
                          position_of(built_positions_.data(), atom) * deformation;
    if (!(dot(moved, moved) <= allowed * allowed)) return false;
  }
  return true;
}

void NeighbourList::place(const Structure& structure, const Matrix3& cell) {
  for (size_t k = 0; k < owners_.size(); ++k) {
    positions_[k] = position_of(structure.positions, owners_[k]) + shifts_[k] * cell;
    sites_[k] = structure.sites[owners_[k]];
  }
}

void NeighbourList::build(const Structure& structure, const Matrix3& cell) {
  built_ = false;
  require_finite_positions(structure);
  const double reach = cutoff_ + skin_;
  find_images(structure, cell, reach, images_);
  const size_t count = images_.size();
  positions_.resize(count);
  for (size_t k = 0; k < count; ++k) {
    positions_[k] = position_of(structure.positions, images_[k].owner) + images_[k].shift * cell;
  }

  // Sort the images by bin, which also puts neighbours near each other in memory.
  const Grid grid(positions_, reach);
  bins_.resize(count);
  starts_.assign(grid.size() + 2, 0);
  for (size_t k = 0; k < count; ++k) ++starts_[(bins_[k] = grid.bin_of(positions_[k])) + 2];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  is_centre_.resize(count);
  owners_.resize(count);
  shifts_.resize(count);
  sites_.resize(count);
  for (size_t k = 0; k < count; ++k) {
    const int place = starts_[bins_[k] + 1]++;
    owners_[place] = images_[k].owner;
    shifts_[place] = images_[k].shift;
    is_centre_[place] = images_[k].is_centre;
  }
  place(structure, cell);

  centres_.clear();
  entries_.clear();
  counts_.assign(count, 0);
  for (int bin = 0; bin < grid.size(); ++bin) {
    nearby_.clear();
    for (int centre = starts_[bin]; centre < starts_[bin + 1]; ++centre) {
      if (!is_centre_[centre]) continue;
      if (nearby_.empty()) {
        grid.around(bin, [&](long other) {
          for (int k = starts_[other]; k < starts_[other + 1]; ++k) nearby_.push_back(k);
        });
        found_.resize(nearby_.size());
      }
      const Vector3 origin = positions_[centre];
      int kept = 0;
      for (const int other : nearby_) {
        const Vector3 bond = positions_[other] - origin;
        found_[kept] = other;
        kept += (dot(bond, bond) < reach * reach) & (other != centre);
      }
      if (kept > kMaxNeighbours) {
        throw AtomError(owners_[centre], -1,
                        text("has ", kept, " neighbours; the limit is ", kMaxNeighbours,
                             ". Are lengths in Å?"));
      }
      centres_.push_back(centre);
      counts_[centre] = kept;
      entries_.insert(entries_.end(), found_.begin(), found_.begin() + kept);
    }
  }
  lists_.resize(count);
  const int* next = entries_.data();
  for (const int centre : centres_) {
    lists_[centre] = next;
    next += counts_[centre];
  }

  built_positions_.assign(structure.positions, structure.positions + 3 * size_t(structure.count));
  built_inverse_ = inverse(cell);
  built_periodic_ = structure.periodic;
  built_ = true;
  ++builds_;
}

}  // namespace deltace
