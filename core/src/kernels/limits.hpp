// Looks for an atom that has left the training data.
#pragma once

#include "bonds.hpp"

namespace deltace::DELTACE_ISA {

/// Calls visit(slot, the least trusted length of each of its bonds).
template <class Visit>
DELTACE_INLINE void for_each_limit(const SitePlan& plan, const Environment& environment,
                                   Visit visit) {
  const double* const shortest = plan.limits.shortest.data();
  for (size_t g = 0; g < plan.groups.size(); ++g) {
    const bool is_mixed = plan.groups[g].is_mixed;
    Vector limits = splat(shortest[plan.groups[g].first_site]);
    const auto [slots, count] = environment.groups[g];
    for (const Slot* slot = slots; slot < slots + count; ++slot) {
      if (is_mixed) {
        DELTACE_UNROLL
        for (int lane = 0; lane < kLanes; ++lane) limits[lane] = shortest[slot->site[lane]];
      }
      visit(*slot, limits);
    }
  }
}

/// Most atoms of a molecule get here at every step, so the first pass does not branch on lengths.
DELTACE_KERNEL inline void find_short_bond(const SitePlan& plan, const Environment& environment,
                                           Departure& found) {
  Vector least{};
  for_each_limit(plan, environment, [&](const Slot& slot, Vector limits) {
    const Vector margin = slot.length - limits;
    least = margin < least ? margin : least;
  });
  if (!any(least < 0)) return;
  for_each_limit(plan, environment, [&](const Slot& slot, Vector limits) {
    for (int lane = 0; lane < kLanes && found.atom < 0; ++lane) {
      if (slot.length[lane] >= limits[lane]) continue;
      found = {environment.atoms[lane], slot.neighbour[lane], Cause::kShortBond, slot.length[lane],
               limits[lane]};
    }
  });
}

/// Sets `found`, unless it holds an atom already.
inline void check_limits(const SitePlan& plan, const Environment& environment, int atom_count,
                         const Vector* outputs, Departure& found) {
  if (found.atom < 0 && any(environment.shortest < plan.all_trusted)) {
    find_short_bond(plan, environment, found);
  }
  if (found.atom >= 0) return;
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
