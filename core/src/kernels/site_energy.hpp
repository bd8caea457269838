// Stage 8: from the outputs to the site energies, through the embedding.
#pragma once

#include "../embedding.hpp"
#include "bonds.hpp"

namespace deltace::DELTACE_ISA {

/// The bond of one atom that sets a nearest-bond switch, and the switch's effect through it.
struct NearestBond {
  Slot* slot;  ///< Null unless the switch is changing.
  double energy_slope;
};

DELTACE_INLINE Derivatives bond_switch(const SitePlan& plan, const Environment& environment,
                                       int lane, Slot*& nearest) {
  Derivatives step{1, 0, 0};
  double least = kMaxCutoff;
  for (size_t g = 0; g < plan.groups.size(); ++g) {
    const auto [slots, count] = environment.groups[g];
    for (Slot* slot = slots; slot < slots + count; ++slot) {
      const RadialTable& table = table_of(plan, plan.groups[g], *slot, lane);
      const double length = slot->length[lane];
      if (length - table.switch_start >= least) continue;
      least = length - table.switch_start;
      step = smooth_step(length, table.switch_start, table.switch_width);
      nearest = slot;
    }
  }
  return step;
}

/// Replaces `outputs` by the derivatives of the energies by them.
DELTACE_KERNEL inline Vector site_energies(const SitePlan& plan, const Environment& environment,
                                           Vector* outputs, NearestBond (&nearest)[kLanes]) {
  Vector energies = outputs[0];
  if (plan.is_linear) {
    outputs[0] = splat(1);
    return energies + plan.offset;
  }
  const bool follows_bonds = plan.embedding.switch_kind == Switch::kNearestBond;
  for (int lane = 0; lane < kLanes; ++lane) {
    Derivatives step{1, 0, 0};
    Slot* slot = nullptr;
    if (follows_bonds && environment.shortest[lane] < plan.switch_end) {
      step = bond_switch(plan, environment, lane, slot);
    }
    const Embedded result =
        embed(plan.embedding, reinterpret_cast<double*>(outputs) + lane, kLanes, step.value);
    energies[lane] = result.energy;
    if (step.slope != 0) nearest[lane] = {slot, result.by_bond_switch * step.slope};
  }
  return energies + plan.offset;
}

}  // namespace deltace::DELTACE_ISA
