// Input nodes. A site's output is linear in them, so its gradient by them is the site's response.
#pragma once

#include "bonds.hpp"
#include "coupling.hpp"
#include "quadratic.hpp"

namespace deltace::DELTACE_ISA {

constexpr double kRootHalf = 0.70710678118654752440, kRootSixth = 0.40824829046386301637;

/// Inputs are in the order of the harmonics. The anisotropy's basis is orthonormal.
inline void set_inputs(const Probe& probe, const Environment& environment, Vector* values) {
  const auto& [x, y, z] = probe.polarizability;
  const double inputs[kInputComponents] = {0,
                                           probe.dipole[1],
                                           probe.dipole[2],
                                           probe.dipole[0],
                                           x[0] + y[1] + z[2],
                                           kRootHalf * (x[1] + y[0]),
                                           kRootHalf * (y[2] + z[1]),
                                           kRootSixth * (2 * z[2] - x[0] - y[1]),
                                           kRootHalf * (x[2] + z[0]),
                                           kRootHalf * (x[0] - y[1])};
  for (int k = 0; k < kInputComponents; ++k) values[1 + k] = splat(inputs[k]);
  for (int lane = 0; probe.charges && lane < kLanes; ++lane) {
    values[1][lane] = probe.charges[environment.atoms[lane]];
  }
}

/// The transpose of `set_inputs`.
inline void store_responses(const SitePlan& plan, const Batch& batch, const Vector* gradients,
                            Response* responses) {
  for (int lane = 0; lane < batch.count; ++lane) {
    double by[kInputComponents] = {}, check = 0;
    for (int k = 0; plan.has_inputs && k < kInputComponents; ++k) {
      check += by[k] = gradients[1 + k][lane];
    }
    if (!__builtin_isfinite(check)) throw_not_finite(batch.atoms[lane]);
    const double xy = kRootHalf * by[5], yz = kRootHalf * by[6], xz = kRootHalf * by[8];
    const double axial = kRootSixth * by[7], planar = kRootHalf * by[9];
    responses[batch.atoms[lane]] = {by[0],
                                    {by[3], by[1], by[2]},
                                    {{{by[4] - axial + planar, xy, xz},
                                      {xy, by[4] - axial - planar, yz},
                                      {xz, yz, by[4] + 2 * axial}}}};
  }
}

/// Needs the values of only those nodes that are free of inputs, and the gradients by the others.
inline void input_gradients(const SitePlan& plan, Vector* values, Vector* gradients) {
  for (const CouplingRun& run : plan.couplings) {
    if (!run.follows_inputs) couple(run, values, values, values);
  }
  Vector unused;
  form_outputs(plan.by_inputs, 1, values, gradients, &unused);
  for (const SideGradient side : plan.by_inputs.sides) {
    for (int m = 0; m < side.size; ++m) gradients[side.target + m] += gradients[side.source + m];
  }
  for (size_t k = plan.couplings.size(); k-- > 0;) {
    if (plan.couplings[k].follows_inputs) couple_reverse(plan.couplings[k], values, gradients);
  }
}

/// An input can put a torque on a site. Adds what makes the shear virials symmetric.
inline void symmetrise_virial(SlotRange slots, Vector scale, Vector (&virial)[6]) {
  for (const Slot* slot = slots.first; slot < slots.first + slots.count; ++slot) {
    const auto& [x, y, z] = slot->direction;
    const Vector half = scale * slot->length / 2, *const gradient = slot->gradient;
    virial[3] += half * (x * gradient[1] - y * gradient[0]);
    virial[4] += half * (x * gradient[2] - z * gradient[0]);
    virial[5] += half * (y * gradient[2] - z * gradient[1]);
  }
}

}  // namespace deltace::DELTACE_ISA
