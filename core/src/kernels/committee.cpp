// The members of a committee: one forward pass for all, and a reverse pass for each.
#include "coupling.hpp"
#include "forces.hpp"
#include "nodes.hpp"
#include "quadratic.hpp"

namespace deltace::DELTACE_ISA {
namespace {

/// `forces` points at one member's part of the first row.
DELTACE_KERNEL void add_member_forces(SlotRange slots, Vector scale, double* forces,
                                      Vector (&on_centre)[3]) {
  Vector sums[3] = {on_centre[0], on_centre[1], on_centre[2]};
  for (const Slot* slot = slots.first; slot < slots.first + slots.count; ++slot) {
    Vector gradient[3];
    DELTACE_UNROLL
    for (int a = 0; a < 3; ++a) sums[a] += gradient[a] = scale * slot->gradient[a];
    subtract_from_neighbours<kCommitteeRow>(*slot, gradient, forces);
  }
  for (int a = 0; a < 3; ++a) on_centre[a] = sums[a];
}

}  // namespace

void poll(const SitePlan& plan, const Atoms& atoms, const Batch& batch, Workspace& workspace,
          Tally& tally) {
  Environment environment;
  const auto [values, radials] = node_values(plan, atoms, batch, workspace, environment);
  const Vector scale = scales_of(atoms, batch);
  double* const rows = tally.out.committee;
  Vector check{};
  const auto add = [&](Vector value, size_t column) {
    check += value;
    for (int lane = 0; lane < batch.count; ++lane) {
      rows[batch.atoms[lane] * size_t(kCommitteeRow) + column] += value[lane];
    }
  };
  for (size_t k = 0; k < plan.members.size(); ++k) {
    const size_t first = kOwnErrors + 4 * k;
    Vector* const gradients = workspace.gradients.reserve<Vector>(plan.members[k].gradient_size);
    Vector outputs[1 + kOwnErrors], on_centre[3] = {};
    form_outputs(plan.members[k], 1 + kOwnErrors, values, gradients, outputs);
    for (const SideGradient side : plan.members[k].sides) {
      for (int m = 0; side.output == 0 && m < side.size; ++m) {
        gradients[side.target + m] += gradients[side.source + m];
      }
    }
    reverse_couplings(plan, values, gradients);
    const Vector* next = radials;
    for (size_t g = 0; g < plan.groups.size(); ++g) {
      bond_gradients(plan.groups[g], environment.groups[g], next, gradients);
      add_member_forces(environment.groups[g], scale, rows + first, on_centre);
      next += size_t(environment.groups[g].count) * radial_stride(plan.groups[g]);
    }
    for (int a = 0; a < 3; ++a) add(on_centre[a], first + a);
    add(scale * outputs[0], first + 3);
    for (int own = 0; k == 0 && own < kOwnErrors; ++own) add(scale * outputs[1 + own], own);
  }
  if (tally.touched) mark_touched(plan, environment, tally.touched);
  for (int lane = 0; lane < batch.count; ++lane) {
    if (!__builtin_isfinite(check[lane])) throw_not_finite(batch.atoms[lane]);
  }
}

}  // namespace deltace::DELTACE_ISA
