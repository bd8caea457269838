// Stage 2: the bonds of a batch of atoms, side by side.
#pragma once

#include "filter.hpp"

namespace deltace::DELTACE_ISA {

/// One bond of each atom of a batch. A lane with no bond left holds one far beyond the cutoff, to
/// the atom itself, which contributes exactly zero.
struct Slot {
  Vector direction[3];  ///< The unit vector from the atom to its neighbour.
  Vector length, inverse_length;
  Vector gradient[3];           ///< dE/d(bond), from the reverse pass.
  Vector from_middle;           ///< The length, less the middle of its radial interval.
  const double* table[kLanes];  ///< That interval's coefficients.
  int32_t cell[kLanes];         ///< Of the grid that leads to the interval.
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

/// One group's neighbours of each atom of a batch. Lists lie `stride` entries apart.
struct Members {
  int32_t* lists;
  int stride;
  int counts[kLanes];
};

/// Fills as many slots as the longest list needs. Returns the sum of their lengths.
DELTACE_KERNEL inline Vector fill_slots(const Group& group, const Atoms& atoms,
                                        const Members& members, SlotRange slots,
                                        Environment& environment) {
  const double* const positions = atoms.positions;
  const Points centres = gather(positions, [&](int lane) { return environment.atoms[lane]; });
  const size_t stride = members.stride;
  Vector counts, shortest = environment.shortest, total{};
  for (int lane = 0; lane < kLanes; ++lane) {
    counts[lane] = members.counts[lane];
    int32_t* const list = members.lists + lane * stride;
    for (int k = members.counts[lane]; k < slots.count; k += kLanes) {
      *reinterpret_cast<Indices*>(list + k) = Indices{} + environment.atoms[lane];
    }
  }
  for (int k = 0; k < slots.count; ++k) {
    Slot& slot = slots.first[k];
    const int32_t* const entries = members.lists + k;
    Points bonds =
        gather(positions, [&](int lane) { return slot.neighbour[lane] = entries[lane * stride]; }) -
        centres;
    bonds.x = counts > double(k) ? bonds.x : splat(2 * kMaxCutoff);
    const Vector length = square_root(bonds.squared_length()), inverse = 1 / length;
    slot.direction[0] = bonds.x * inverse;
    slot.direction[1] = bonds.y * inverse;
    slot.direction[2] = bonds.z * inverse;
    slot.length = length;
    slot.inverse_length = inverse;
    shortest = length < shortest ? length : shortest;
    total += length;
  }
  environment.shortest = shortest;

  const int *const types = atoms.types, *const site_of_type = atoms.site_of_type;
  for (int lane = 0; group.is_mixed && lane < kLanes; ++lane) {
    const int32_t* const list = members.lists + lane * stride;
    for (int k = 0, count = members.counts[lane]; k < slots.count; ++k) {
      slots.first[k].site[lane] = k < count ? site_of_type[types[list[k]]] : group.first_site;
    }
  }
  return total;
}

inline void find_bonds(const SitePlan& plan, const Atoms& atoms, const Batch& batch,
                       Workspace& workspace, Environment& environment) {
  int candidates = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int atom = environment.atoms[lane] = batch.atoms[lane < batch.count ? lane : 0];
    if (atoms.neighbour_counts[atom] > candidates) candidates = atoms.neighbour_counts[atom];
  }
  const int stride = candidates + kLanes, groups = int(plan.groups.size());
  int32_t* const lists = workspace.lists.reserve<int32_t>(3 * size_t(kLanes) * stride);
  int32_t* const group_of = lists + kLanes * stride;
  const bool needs_sorting = groups > 1 || !plan.has_one_cutoff || batch.has_ignored_types;
  Members all{lists, stride, {}}, own{group_of + kLanes * stride, stride, {}};
  for (int lane = 0; lane < batch.count; ++lane) {
    all.counts[lane] = within_reach(plan, atoms, batch.atoms[lane], lists + lane * stride);
  }
  for (int lane = 0; needs_sorting && lane < batch.count; ++lane) {
    find_groups(plan, atoms, batch.atoms[lane], lists + lane * stride, all.counts[lane],
                group_of + lane * stride);
  }

  // Each group takes the slots of its fullest lane, so no bond is paid for more than once.
  Slot* next =
      workspace.slots.reserve<Slot>(size_t(groups < kLanes ? groups : kLanes) * candidates);
  environment.shortest = splat(2 * kMaxCutoff);
  Vector total{};
  for (int g = 0; g < groups; ++g) {
    for (int lane = 0; needs_sorting && lane < batch.count; ++lane) {
      own.counts[lane] = members_of(g, lists + lane * stride, group_of + lane * stride,
                                    all.counts[lane], own.lists + lane * stride);
    }
    const Members& members = needs_sorting ? own : all;
    int longest = 0;
    for (const int count : members.counts) longest = count > longest ? count : longest;
    environment.groups[g] = {next, longest};
    total += fill_slots(plan.groups[g], atoms, members, environment.groups[g], environment);
    next += longest;
  }
  if (any((environment.shortest < plan.closest) | (total != total))) {
    require_valid_lengths(plan, environment);
  }
}

}  // namespace deltace::DELTACE_ISA
