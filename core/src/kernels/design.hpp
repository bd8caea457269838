// Rows of the least-squares problem: every term's value and its gradient by every bond. There are
// many more terms than bonds, so derivatives go forward through the same stages, a slot at a time.
#pragma once

#include "coupling.hpp"
#include "forces.hpp"
#include "quadratic.hpp"
#include "tangents.hpp"

namespace deltace::DELTACE_ISA {

/// The derivatives of all nodes by one axis of one slot's bonds. `spare` is as long as `tangents`.
DELTACE_KERNEL inline void node_tangents(const SitePlan& plan, const Group& group, const Slot& slot,
                                         int axis, const Vector* radials, const Vector* values,
                                         Vector* tangents, Vector* spare) {
  Dual harmonics[kMaxHarmonics];
  harmonics_along(group.top_l, slot, axis, harmonics);
  clear(tangents, plan.density_end);
  add_density_tangents(group, slot.direction[axis], radials, harmonics, tangents);
  for (const CouplingRun& run : plan.couplings) {
    couple(run, tangents, values, tangents);
    couple(run, values, tangents, spare);
    const int end = run.links.back().product + 2 * run.l + 1;
    for (int k = run.links.front().product; k < end; ++k) tangents[k] += spare[k];
  }
}

/// The gradient of output 0 by every node, from a reverse pass.
inline void output_gradients(const SitePlan& plan, const Vector* values, Vector* gradients) {
  Vector outputs[kMaxOutputs];
  site_outputs(plan, values, gradients, outputs);
  for (int p = 0; p < plan.embedding.outputs(); ++p) outputs[p] = splat(p == 0);
  weigh_gradients(plan, outputs, gradients);
  reverse_couplings(plan, values, gradients);
}

/// Fills in the tangents of the gradients by the densities, which follow the nodes in both arrays.
/// One difference of the reverse pass costs half as much as its exact derivative.
DELTACE_KERNEL inline void gradient_tangents(const SitePlan& plan, const Vector* values,
                                             Vector* tangents, Vector* moved, Vector* gradients) {
  constexpr double kStep = 1e-7;  // Å
  const int end = plan.node_end;
  for (int k = 0; k < end; ++k) moved[k] = values[k] + kStep * tangents[k];
  output_gradients(plan, moved, gradients);
  for (int k = 0; k < plan.density_end; ++k) {
    tangents[end + k] = (gradients[k] - values[end + k]) * (1 / kStep);
  }
}

/// A varied term takes the gradient by its left node in place of that node.
DELTACE_INLINE Feature feature_at(const SitePlan& plan, size_t index, size_t varied) {
  Feature feature = plan.features[index];
  if (index + varied >= plan.features.size()) feature.left += plan.node_end;
  return feature;
}

DELTACE_INLINE size_t tangent_stride(const SitePlan& plan) {
  return size_t(plan.node_end) + plan.density_end;
}

/// What each feature gathers over the slots of a batch: the force on the centres.
struct FeatureSums {
  Vector force[3];
};

/// Where one slot's results go.
struct SlotRows {
  double* forces[3][kLanes];
  double* virial[6];
  Vector scale;
};

/// Adds one slot's forces to its neighbours' rows and the centres' sums, and its virial.
DELTACE_KERNEL inline void feature_gradients(const SitePlan& plan, const Slot& slot,
                                             const Vector* values, const Vector* tangents,
                                             size_t varied, const SlotRows& rows,
                                             FeatureSums* sums) {
  const size_t total = plan.features.size(), stride = tangent_stride(plan);
  Vector bond[3];
  for (int a = 0; a < 3; ++a) bond[a] = slot.length * slot.direction[a];
  for (size_t first = 0; first < total; first += kLanes) {
    const int count = total - first < kLanes ? int(total - first) : kLanes;
    Vector forces[3][kLanes];
    for (int k = 0; k < kLanes; ++k) {
      Vector from_left[3] = {}, from_right[3] = {};
      const auto [left, right, size] = k < count ? feature_at(plan, first + k, varied) : Feature{};
      for (int m = 0; m < size; ++m) {
        DELTACE_UNROLL
        for (int a = 0; a < 3; ++a) {
          from_left[a] -= tangents[a * stride + left + m] * values[right + m];
          from_right[a] -= tangents[a * stride + right + m] * values[left + m];
        }
      }
      FeatureSums& sum = sums[first + k];
      DELTACE_UNROLL
      for (int a = 0; a < 3; ++a)
        sum.force[a] -= forces[a][k] = rows.scale * (from_left[a] + from_right[a]);
    }
    // From here on the lanes are features. Summing the virial so keeps it out of the cache.
    for (int a = 0; a < 3; ++a) {
      transpose(forces[a]);
      DELTACE_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        add_to_row(forces[a][lane], count, rows.forces[a][lane] + first);
      }
    }
    DELTACE_UNROLL
    for (int v = 0; v < 6; ++v) {
      Vector virial{};
      DELTACE_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        virial += bond[kRowAxis[v]][lane] * forces[kColumnAxis[v]][lane];
      }
      add_to_row(virial, count, rows.virial[v] + first);
    }
  }
}

inline void design_rows(const SitePlan& plan, const Environment& environment, int atom_count,
                        const Vector* radials, const Vector* values, Workspace& workspace,
                        const DesignRows& target) {
  const size_t total = plan.features.size(), stride = tangent_stride(plan);
  const auto [varied, scales, energy_only, by_atom] = target.options;
  Vector* const tangents = workspace.tangents.reserve<Vector>(5 * stride);
  Vector* const spare = tangents + 3 * stride;
  Vector* const gradients = workspace.gradients.reserve<Vector>(plan.quadratic.gradient_size);
  if (varied) {
    Vector* const extended = spare + stride;
    output_gradients(plan, values, gradients);
    __builtin_memcpy(extended, values, plan.node_end * sizeof(Vector));
    __builtin_memcpy(extended + plan.node_end, gradients, plan.density_end * sizeof(Vector));
    values = extended;
  }
  const auto row = [&](size_t index) {
    return target.rows + index * target.width + plan.first_feature;
  };
  const auto force_row = [&](int atom, int axis) {
    return row(7 + 3 * size_t(target.owners[atom]) + axis);
  };

  SlotRows rows{};
  for (int lane = 0; lane < atom_count; ++lane) {
    rows.scale[lane] = scales ? scales[target.owners[environment.atoms[lane]]] : 1;
  }
  for (size_t k = 0; k < total; ++k) {
    const auto [left, right, size] = feature_at(plan, k, varied);
    Vector value{};
    for (int m = 0; m < size; ++m) value += values[left + m] * values[right + m];
    value *= rows.scale;
    if (!by_atom) row(0)[k] += sum(value);
    for (int lane = 0; by_atom && lane < atom_count; ++lane) {
      row(target.owners[environment.atoms[lane]])[k] += value[lane];
    }
  }
  if (energy_only) return;

  FeatureSums* const sums = workspace.features.reserve<FeatureSums>(total + kLanes);
  __builtin_memset(sums, 0, (total + kLanes) * sizeof *sums);
  for (int v = 0; v < 6; ++v) rows.virial[v] = row(1 + v);
  for (size_t g = 0; g < plan.groups.size(); ++g) {
    const auto [slots, count] = environment.groups[g];
    for (const Slot* slot = slots; slot < slots + count; ++slot) {
      for (int a = 0; a < 3; ++a) {
        node_tangents(plan, plan.groups[g], *slot, a, radials, values, tangents + a * stride,
                      spare);
        if (varied) gradient_tangents(plan, values, tangents + a * stride, spare, gradients);
        for (int lane = 0; lane < kLanes; ++lane) {
          rows.forces[a][lane] = force_row(slot->neighbour[lane], a);
        }
      }
      feature_gradients(plan, *slot, values, tangents, varied, rows, sums);
      radials += radial_stride(plan.groups[g]);
    }
  }

  for (int lane = 0; lane < atom_count; ++lane) {
    for (int a = 0; a < 3; ++a) {
      double* const centre = force_row(environment.atoms[lane], a);
      for (size_t k = 0; k < total; ++k) centre[k] += sums[k].force[a][lane];
    }
  }
}

}  // namespace deltace::DELTACE_ISA
