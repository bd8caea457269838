// Stage 1: the entries of one atom's neighbour list that lie inside the cutoffs.
#pragma once

#include "../kernel_set.hpp"
#include "selection.hpp"

namespace deltace::DELTACE_ISA {

struct Points {
  Vector x, y, z;

  DELTACE_INLINE Points operator-(const Points& other) const {
    return {x - other.x, y - other.y, z - other.z};
  }
  DELTACE_INLINE Vector squared_length() const { return x * x + y * y + z * z; }
};

template <class Index, int... Lane>
DELTACE_INLINE Points gather(const double* positions, Index index,
                             std::integer_sequence<int, Lane...>) {
  const double* const at[] = {positions + 3 * size_t(unsigned(index(Lane)))...};
  return {Vector{at[Lane][0]...}, Vector{at[Lane][1]...}, Vector{at[Lane][2]...}};
}

/// The position of atom index(lane) in each lane.
template <class Index>
DELTACE_INLINE Points gather(const double* positions, Index index) {
  return gather(positions, index, std::make_integer_sequence<int, kLanes>{});
}

DELTACE_INLINE Points splat_position(const double* positions, int atom) {
  const double* const at = positions + 3 * size_t(atom);
  return {splat(at[0]), splat(at[1]), splat(at[2])};
}

/// Writes the neighbours within the site's longest cutoff, and returns their count. A NaN counts
/// as inside, so that it gets reported.
DELTACE_KERNEL inline int within_reach(const SitePlan& plan, const Atoms& atoms, int atom,
                                       int32_t* kept) {
  const double* const positions = atoms.positions;
  const Points centre = splat_position(positions, atom);
  const Vector limit = splat(plan.reach_squared);
  const int *list = atoms.neighbours[atom], mask = atoms.index_mask;
  int32_t* end = kept;
  const auto keep = [&](const int* entries, unsigned wanted) {
    const Points bonds = gather(positions, [&](int lane) { return entries[lane] & mask; }) - centre;
    end = append(load_indices(entries) & mask, lanes_below(bonds.squared_length(), limit) & wanted,
                 end);
  };
  const int count = atoms.neighbour_counts[atom], rest = count % kLanes;
  for (int k = 0; k + kLanes <= count; k += kLanes) keep(list + k, ~0u);
  if (count > kLanes) {
    keep(list + count - kLanes, ~0u << (kLanes - rest));
  } else if (rest) {
    int padded[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) padded[lane] = list[lane < rest ? lane : 0];
    keep(padded, (1u << rest) - 1);
  }
  return int(end - kept);
}

/// Sets each neighbour's group, or -1 if it is ignored or beyond its own pair's cutoff, and pads
/// with a vector of -1.
DELTACE_KERNEL inline void find_groups(const SitePlan& plan, const Atoms& atoms, int atom,
                                       const int32_t* neighbours, int count, int32_t* groups) {
  const int *const types = atoms.types, *const site_of_type = atoms.site_of_type;
  const Route* const routes = plan.routes.data() + 1;
  for (int k = 0; k < count; ++k) groups[k] = routes[site_of_type[types[neighbours[k]]]].group;
  if (!plan.has_one_cutoff) {
    const double *const positions = atoms.positions, *const from = positions + 3 * size_t(atom);
    for (int k = 0; k < count; ++k) {
      const double* const to = positions + 3 * size_t(neighbours[k]);
      const double x = to[0] - from[0], y = to[1] - from[1], z = to[2] - from[2];
      const double limit = routes[site_of_type[types[neighbours[k]]]].cutoff_squared;
      groups[k] |= -int32_t(x * x + y * y + z * z >= limit);
    }
  }
  *reinterpret_cast<Indices*>(groups + count) = Indices{} - 1;
}

DELTACE_INLINE int members_of(int group, const int32_t* neighbours, const int32_t* groups,
                              int count, int32_t* members) {
  int32_t* end = members;
  for (int k = 0; k < count; k += kLanes) {
    end = append(load_indices(neighbours + k), lanes_equal(load_indices(groups + k), group), end);
  }
  return int(end - members);
}

}  // namespace deltace::DELTACE_ISA
