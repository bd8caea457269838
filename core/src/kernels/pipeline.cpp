// The stages in order, for one batch of atoms. Compiled once for each instruction set.
#include "coupling.hpp"
#include "density.hpp"
#include "design.hpp"
#include "forces.hpp"
#include "hessian.hpp"
#include "limits.hpp"
#include "nodes.hpp"
#include "quadratic.hpp"
#include "response.hpp"

namespace deltace::DELTACE_ISA {

Nodes node_values(const SitePlan& plan, const Atoms& atoms, const Batch& batch,
                  Workspace& workspace, Environment& environment) {
  Vector* const values = workspace.values.reserve<Vector>(plan.node_end);
  find_bonds(plan, atoms, batch, workspace, environment);
  const Vector* const radials = densities(plan, environment, workspace, values);
  if (plan.has_inputs) set_inputs(atoms.probe, environment, values);
  for (const CouplingRun& run : plan.couplings) couple(run, values, values, values);
  return {values, radials};
}

namespace {

void add_results(const SitePlan& plan, const Atoms& atoms, const Batch& batch,
                 const Environment& environment, Vector energies, Tally& tally) {
  const PerAtom& out = tally.out;
  const Vector scale = scales_of(atoms, batch);
  CentreSums sums{};
  for (size_t g = 0; g < plan.groups.size(); ++g) {
    add_to_neighbours(environment.groups[g], scale, out.forces, sums);
    if (plan.has_inputs) symmetrise_virial(environment.groups[g], scale, sums.virial);
    if (out.virials || out.centroid_virials) {
      add_atom_virials(environment, environment.groups[g], scale, out);
    }
  }
  energies *= scale;
  const Vector check = energies + sums.force[0] + sums.force[1] + sums.force[2];
  for (int lane = 0; lane < batch.count; ++lane) {
    const size_t atom = batch.atoms[lane];
    tally.totals.energy += energies[lane];
    if (out.energies) out.energies[atom] += energies[lane];
    for (int a = 0; a < 3; ++a) out.forces[3 * atom + a] += sums.force[a][lane];
  }
  if (tally.touched) mark_touched(plan, environment, tally.touched);
  for (int k = 0; k < 6; ++k) tally.totals.virial[k] += sum(sums.virial[k]);
  for (int lane = 0; lane < batch.count; ++lane) {
    if (!__builtin_isfinite(check[lane])) throw_not_finite(batch.atoms[lane]);
  }
}

void evaluate(const SitePlan& plan, const Atoms& atoms, const Batch& batch, Workspace& workspace,
              Tally& tally) {
  Environment environment;
  auto [values, radials] = node_values(plan, atoms, batch, workspace, environment);

  Vector* const gradients = workspace.gradients.reserve<Vector>(plan.quadratic.gradient_size);
  Vector outputs[kMaxOutputs];
  NearestBond nearest[kLanes] = {};
  site_outputs(plan, values, gradients, outputs);
  check_limits(plan, environment, batch.count, outputs, tally.totals.departure);
  const Vector energies = site_energies(plan, environment, outputs, nearest);
  weigh_gradients(plan, outputs, gradients);

  reverse_couplings(plan, values, gradients);
  if (tally.out.responses) store_responses(plan, batch, gradients, tally.out.responses);
  for (size_t g = 0; g < plan.groups.size(); ++g) {
    bond_gradients(plan.groups[g], environment.groups[g], radials, gradients);
    radials += size_t(environment.groups[g].count) * radial_stride(plan.groups[g]);
  }
  for (int lane = 0; lane < batch.count; ++lane) {
    const auto [slot, slope] = nearest[lane];
    for (int a = 0; slot && a < 3; ++a) slot->gradient[a][lane] += slope * slot->direction[a][lane];
  }
  add_results(plan, atoms, batch, environment, energies, tally);
}

void respond(const SitePlan& plan, const Atoms& atoms, const Batch& batch, Workspace& workspace,
             Response* responses) {
  Environment environment;
  Vector* const values = workspace.values.reserve<Vector>(plan.node_end);
  Vector* const gradients = workspace.gradients.reserve<Vector>(plan.by_inputs.gradient_size);
  find_bonds(plan, atoms, batch, workspace, environment);
  densities(plan, environment, workspace, values);
  if (plan.has_inputs) input_gradients(plan, values, gradients);
  store_responses(plan, batch, gradients, responses);
}

void design(const SitePlan& plan, const Atoms& atoms, const Batch& batch, Workspace& workspace,
            const DesignRows& target) {
  Environment environment;
  const auto [values, radials] = node_values(plan, atoms, batch, workspace, environment);
  design_rows(plan, environment, batch.count, radials, values, workspace, target);
}

void hessian(const SitePlan& plan, const HessianPlan& passes, const Atoms& atoms,
             const Batch& batch, Workspace& workspace, SiteHessians& out) {
  Environment environment;
  const auto [values, radials] = node_values(plan, atoms, batch, workspace, environment);
  const Vector check =
      BatchHessian(plan, passes, environment, values, workspace, out).compute(radials);
  for (int lane = 0; lane < batch.count; ++lane) {
    if (!__builtin_isfinite(check[lane])) throw_not_finite(batch.atoms[lane]);
  }
}

}  // namespace

extern const KernelSet kKernels{DELTACE_ISA_NAME, kLanes,  evaluate, respond,
                                design,           hessian, describe, poll};

}  // namespace deltace::DELTACE_ISA
