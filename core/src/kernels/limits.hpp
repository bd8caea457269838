// Looks for an atom that has left the training data, between stages 7 and 8.
#pragma once

#include "bonds.hpp"

namespace deltace::DELTACE_ISA {

/// Whether a bond is too short. Most atoms of a molecule get here, so a slot takes one branch.
DELTACE_KERNEL inline bool find_short_bond(const SitePlan& plan, const Environment& environment,
                                           Departure& found) {
  const double* const shortest = plan.limits.shortest.data();
  for (size_t g = 0; g < plan.groups.size(); ++g) {
    const bool is_mixed = plan.groups[g].is_mixed;
    const double common = shortest[plan.groups[g].first_site];
    const auto [slots, count] = environment.groups[g];
    for (const Slot* slot = slots; slot < slots + count; ++slot) {
      Vector limits = splat(common);
      if (is_mixed) {
        DELTACE_UNROLL
        for (int lane = 0; lane < kLanes; ++lane) limits[lane] = shortest[slot->site[lane]];
      }
      if (!any(slot->length < limits)) continue;
      int lane = 0;
      while (slot->length[lane] >= limits[lane]) ++lane;
      found = {environment.atoms[lane], slot->neighbour[lane], Cause::kShortBond,
               slot->length[lane], limits[lane]};
      return true;
    }
  }
  return false;
}

/// Sets `found`, unless it holds an atom already.
inline void check_limits(const SitePlan& plan, const Environment& environment, int atom_count,
                         const Vector* outputs, Departure& found) {
  if (found.atom >= 0) return;
  if (any(environment.shortest < plan.all_trusted) && find_short_bond(plan, environment, found)) {
    return;
  }
  const Zone* const zones = plan.limits.zones.data();
  for (size_t z = 0; z < plan.limits.zones.size(); ++z) {
    const Mask inside =
        (outputs[zones[z].output] > zones[z].low) & (outputs[zones[z].output] < zones[z].high);
    if (!any(inside)) continue;
    for (int lane = 0; lane < atom_count; ++lane) {
      if (!inside[lane]) continue;
      found = {environment.atoms[lane], -1, zones[z].cause, 0, 0};
      return;
    }
  }
}

}  // namespace deltace::DELTACE_ISA
