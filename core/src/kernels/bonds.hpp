// Stage 1: from neighbour lists to the bonds inside the cutoffs.
#pragma once

#include "../kernel_set.hpp"
#include "simd.hpp"

namespace deltace::DELTACE_ISA {

/// One bond of each atom of a batch. A lane with no bond left holds one far beyond the cutoff, to
/// the atom itself, which contributes exactly zero.
struct Slot {
  Vector direction[3];  ///< The unit vector from the atom to its neighbour.
  Vector length, inverse_length;
  Vector gradient[3];           ///< dE/d(bond), from the reverse pass.
  Vector from_middle;           ///< The length, less the middle of its radial interval.
  const double* table[kLanes];  ///< That interval's coefficients.
  int32_t neighbour[kLanes];
  int32_t site[kLanes];  ///< The neighbour's element. Set only in groups of several elements.
};

struct SlotRange {
  Slot* first;
  int count;
};

/// The bonds of a batch, by group.
struct Environment {
  int atoms[kLanes];  ///< Unused lanes repeat the first atom, with no bonds.
  SlotRange groups[kMaxElements];
  Vector shortest;  ///< Each atom's shortest bond.
};

DELTACE_INLINE const RadialTable& table_of(const SitePlan& plan, const Group& group,
                                           const Slot& slot, int lane) {
  return plan.tables[group.is_mixed ? slot.site[lane] : group.first_site];
}

/// Writes the bond to `slot` in any case, and returns its squared length.
DELTACE_INLINE double store_bond(const double* from, const double* positions, int neighbour,
                                 Slot* slot, int lane) {
  const double* to = positions + 3 * size_t(neighbour);
  const double x = to[0] - from[0], y = to[1] - from[1], z = to[2] - from[2];
  slot->direction[0][lane] = x;
  slot->direction[1][lane] = y;
  slot->direction[2][lane] = z;
  slot->neighbour[lane] = neighbour;
  return x * x + y * y + z * z;
}

/// Advances each group's end past the bonds of one atom. NaN counts as inside, to be reported.
DELTACE_INLINE void filter(const SitePlan& plan, const Atoms& atoms, bool one_element, int atom,
                           int lane, Slot** ends) {
  const double* positions = atoms.positions;
  const double* centre = positions + 3 * size_t(atom);
  const double from[3] = {centre[0], centre[1], centre[2]};
  const int *list = atoms.neighbours[atom], count = atoms.neighbour_counts[atom];
  const int mask = atoms.index_mask;
  const RadialTable* tables = plan.tables.data();
  if (one_element) {
    const double limit = tables->cutoff_squared;
    Slot* end = ends[0];
    for (int k = 0; k < count; ++k) {
      end += !(store_bond(from, positions, list[k] & mask, end, lane) >= limit);
    }
    ends[0] = end;
    return;
  }
  const int *types = atoms.types, *site_of_type = atoms.site_of_type;
  for (int k = 0; k < count; ++k) {
    const int neighbour = list[k] & mask, site = site_of_type[types[neighbour]];
    if (site < 0) continue;
    Slot* end = ends[tables[site].group];
    end->site[lane] = site;
    const double squared = store_bond(from, positions, neighbour, end, lane);
    ends[tables[site].group] = end + !(squared >= tables[site].cutoff_squared);
  }
}

DELTACE_INLINE void require_valid_lengths(const SitePlan& plan, const Environment& environment) {
  for (size_t g = 0; g < plan.groups.size(); ++g) {
    const auto [slots, count] = environment.groups[g];
    for (const Slot* slot = slots; slot < slots + count; ++slot) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const double closest = table_of(plan, plan.groups[g], *slot, lane).closest;
        if (slot->length[lane] >= closest) continue;
        throw_bad_distance(environment.atoms[lane], slot->neighbour[lane], slot->length[lane],
                           closest);
      }
    }
  }
}

DELTACE_KERNEL inline void find_bonds(const SitePlan& plan, const Atoms& atoms, const Batch& batch,
                                      Workspace& workspace, Environment& environment) {
  int capacity = 1;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int atom = environment.atoms[lane] = batch.atoms[lane < batch.count ? lane : 0];
    if (atoms.neighbour_counts[atom] > capacity) capacity = atoms.neighbour_counts[atom];
  }
  const size_t groups = plan.groups.size();
  Slot* const slots = workspace.slots.reserve<Slot>(groups * capacity);
  const bool one_element = plan.tables.size() == 1 && !batch.has_ignored_types;
  Slot* ends[kLanes][kMaxElements];
  for (int lane = 0; lane < kLanes; ++lane) {
    for (size_t g = 0; g < groups; ++g) ends[lane][g] = slots + g * capacity;
    if (lane < batch.count) filter(plan, atoms, one_element, batch.atoms[lane], lane, ends[lane]);
  }

  Vector shortest = splat(2 * kMaxCutoff), total{};
  for (size_t g = 0; g < groups; ++g) {
    Slot *const first = slots + g * capacity, *last = first;
    for (int lane = 0; lane < kLanes; ++lane) last = ends[lane][g] > last ? ends[lane][g] : last;
    environment.groups[g] = {first, int(last - first)};
    Vector filled;
    for (int lane = 0; lane < kLanes; ++lane) filled[lane] = double(ends[lane][g] - first);
    for (int lane = 0; lane < kLanes; ++lane) {
      for (Slot* slot = ends[lane][g]; slot < last; ++slot) {
        slot->neighbour[lane] = environment.atoms[lane];
        slot->site[lane] = plan.groups[g].first_site;
      }
    }
    for (Slot* slot = first; slot < last; ++slot) {
      const Mask real = filled > double(slot - first);
      const Vector x = real ? slot->direction[0] : splat(2 * kMaxCutoff);
      const Vector y = real ? slot->direction[1] : Vector{};
      const Vector z = real ? slot->direction[2] : Vector{};
      const Vector length = square_root(x * x + y * y + z * z), inverse = 1 / length;
      slot->direction[0] = x * inverse;
      slot->direction[1] = y * inverse;
      slot->direction[2] = z * inverse;
      slot->length = length;
      slot->inverse_length = inverse;
      shortest = length < shortest ? length : shortest;
      total += length;
    }
  }
  environment.shortest = shortest;
  if (any((shortest < plan.closest) | (total != total))) require_valid_lengths(plan, environment);
}

}  // namespace deltace::DELTACE_ISA
