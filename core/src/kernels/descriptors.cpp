// Every term's value for each atom, and its derivatives by each bond, as rows of an array. Lanes
// are atoms until a block of features is transposed and stored.
#include "../descriptor_rows.hpp"
#include "../plan_descriptors.hpp"
#include "coupling.hpp"
#include "nodes.hpp"
#include "tangents.hpp"

namespace deltace::DELTACE_ISA {
namespace {

constexpr int kPrefetchAhead = 24;
constexpr int kVoigtAxes[6][2] = {{0, 0}, {1, 1}, {2, 2}, {1, 2}, {0, 2}, {0, 1}};

/// The start of a row for each lane; null for a lane with nothing to store.
struct LaneRows {
  double* of[kLanes];
};

DELTACE_INLINE void add_block(Vector (&features)[kLanes], const FeatureBlock& block,
                              const LaneRows& rows, size_t offset) {
  transpose(features);
  DELTACE_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    if (!rows.of[lane]) continue;
    // More rows are in progress than the hardware's prefetcher follows.
    __builtin_prefetch(rows.of[lane] + offset + kPrefetchAhead, 1);
    add_to_row(features[lane], block.count, rows.of[lane] + offset);
  }
}

DELTACE_KERNEL void store_values(const DescriptorPlan& plan, const Vector* values,
                                 const LaneRows& rows) {
  for (const FeatureBlock& block : plan.blocks) {
    Vector features[kLanes];
    DELTACE_UNROLL
    for (int k = 0; k < kLanes; ++k) {
      features[k] = Vector{};
      if (k >= block.count) continue;
      const auto [left, right, size] = plan.site.features[block.first + k];
      Vector even = values[left] * values[right], odd{};
      for (int m = 1; m < size; m += 2) {
        odd += values[left + m] * values[right + m];
        even += values[left + m + 1] * values[right + m + 1];
      }
      features[k] = plan.scales[block.first + k] * (even + odd);
    }
    add_block(features, block, rows, block.column);
  }
}

/// A block dotted with one slot's harmonics, and with their derivatives.
struct Projection {
  Vector value, slope[3];
};

/// The derivatives of one batch, a slot at a time.
class BatchDerivatives {
 public:
  BatchDerivatives(const DescriptorPlan& plan, const Vector* values, Workspace& workspace,
                   const DescriptorRows& rows)
      : plan_(plan),
        values_(values),
        workspace_(workspace),
        row_size_(rows.row_size),
        stride_(size_t(plan.site.node_end) | 1),
        sum_count_(rows.out.by_strain ? 9 : 3),
        sums_(workspace.features.reserve<Vector>(sum_count_ * plan.scales.size())) {
    __builtin_memset(sums_, 0, sum_count_ * plan.scales.size() * sizeof(Vector));
  }

  void add_slot(size_t g, const Slot& slot, const Vector* radials, const LaneRows& rows) {
    const Group& group = plan_.site.groups[g];
    const GroupDerivatives& work = plan_.groups[g];
    Dual harmonics[3][kMaxHarmonics];
    for (int a = 0; a < 3; ++a) harmonics_along(group.top_l, slot, a, harmonics[a]);
    projections_ = workspace_.gradients.reserve<Projection>(work.projected.size());
    project(work, harmonics);
    if (work.needs_tangents) {
      tangents_ = workspace_.tangents.reserve<Vector>(4 * stride_);
      for (int a = 0; a < 3; ++a) {
        Vector* const tangents = tangents_ + a * stride_;
        clear(tangents, plan_.site.density_end);
        add_density_tangents(group, slot.direction[a], radials, harmonics[a], tangents);
        coupling_tangents(work, tangents, tangents_ + 3 * stride_);
      }
    }
    store_slot(work, slot, radials, radials + slope_offset(group), rows);
  }

  /// Stores `count` of each feature's sums as successive rows: 0 to 2 are the derivatives by the
  /// centre, and 3 to 8 those by strain.
  DELTACE_KERNEL void store_sums(int first, int count, const LaneRows& rows) const {
    for (int row = 0; row < count; ++row) {
      for (const FeatureBlock& block : plan_.blocks) {
        Vector features[kLanes];
        DELTACE_UNROLL
        for (int k = 0; k < kLanes; ++k) {
          const size_t at = (block.first + k) * sum_count_ + first + row;
          features[k] = k < block.count ? sums_[at] : Vector{};
        }
        add_block(features, block, rows, row * row_size_ + block.column);
      }
    }
  }

 private:
  DELTACE_KERNEL void project(const GroupDerivatives& work,
                              const Dual (&harmonics)[3][kMaxHarmonics]) {
    Projection* target = projections_;
    for (const auto [offset, size] : work.projected) {
      const int first = size / 2 * (size / 2);
      Vector value{}, x{}, y{}, z{};
      for (int m = 0; m < size; ++m) {
        const Vector partner = values_[offset + m];
        value += partner * harmonics[0][first + m].value;
        x += partner * harmonics[0][first + m].slope;
        y += partner * harmonics[1][first + m].slope;
        z += partner * harmonics[2][first + m].slope;
      }
      *target++ = {value, {x, y, z}};
    }
  }

  void coupling_tangents(const GroupDerivatives& work, Vector* tangents, Vector* spare) const {
    for (const auto& [left, right, both] : work.couplings) {
      if (!left.links.empty()) couple(left, tangents, values_, tangents);
      if (!right.links.empty()) couple(right, values_, tangents, tangents);
      if (both.links.empty()) continue;
      couple(both, tangents, values_, tangents);
      couple(both, values_, tangents, spare);
      for (const Link& link : both.links) {
        for (int k = link.product; k <= link.product + 2 * both.l; ++k) tangents[k] += spare[k];
      }
    }
  }

  DELTACE_KERNEL void store_slot(const GroupDerivatives& work, const Slot& slot,
                                 const Vector* radials, const Vector* slopes,
                                 const LaneRows& rows) const {
    // Copies, because any store could alias a member.
    const Vector direction[3] = {slot.direction[0], slot.direction[1], slot.direction[2]};
    const Vector *const values = values_, *const tangents = tangents_, half = slot.length * 0.5;
    const Projection* const projections = projections_;
    const size_t stride = stride_, sum_count = sum_count_, row_size = row_size_;
    const auto* halves = work.halves.data();
    for (const FeatureBlock block : work.blocks) {
      Vector features[3][kLanes];
      Vector* sums = sums_ + block.first * sum_count;
      const double* const scales = plan_.scales.data() + block.first;
      for (int k = 0; k < block.count; ++k, ++halves, sums += sum_count) {
        Vector along{}, gradient[3] = {};
        DELTACE_UNROLL
        for (int side = 0; side < 2; ++side) {
          const auto [column, moving, partner, size] = (*halves)[side];
          if (column >= 0) {
            const Projection& projection = projections[partner];
            along += slopes[column] * projection.value;
            DELTACE_UNROLL
            for (int a = 0; a < 3; ++a) gradient[a] += radials[column] * projection.slope[a];
            continue;
          }
          for (int m = 0; m < size; ++m) {
            DELTACE_UNROLL
            for (int a = 0; a < 3; ++a) {
              gradient[a] += tangents[a * stride + moving + m] * values[partner + m];
            }
          }
        }
        const double scale = scales[k];
        DELTACE_UNROLL
        for (int a = 0; a < 3; ++a) {
          features[a][k] = gradient[a] = scale * (gradient[a] + along * direction[a]);
          sums[a] -= gradient[a];
        }
        if (sum_count == 3) continue;
        DELTACE_UNROLL
        for (int v = 0; v < 6; ++v) {
          const int a = kVoigtAxes[v][0], b = kVoigtAxes[v][1];
          sums[3 + v] += half * (direction[a] * gradient[b] + direction[b] * gradient[a]);
        }
      }
      for (int a = 0; a < 3; ++a) {
        Vector square[kLanes];
        DELTACE_UNROLL
        for (int k = 0; k < kLanes; ++k) square[k] = k < block.count ? features[a][k] : Vector{};
        add_block(square, block, rows, a * row_size + block.column);
      }
    }
  }

  const DescriptorPlan& plan_;
  const Vector* values_;
  Workspace& workspace_;
  size_t row_size_, stride_, sum_count_;
  Vector* sums_;  ///< [feature][sum]
  Vector* tangents_ = nullptr;
  Projection* projections_ = nullptr;
};

/// The first of the three rows of a pair of atoms of the view.
double* pair_rows(const DescriptorRows& rows, int centre, int neighbour) {
  const int64_t atom = rows.owners[centre], partner = rows.owners[neighbour];
  int64_t pair = rows.out.pair_starts[atom];
  for (int64_t count = rows.out.pair_starts[atom + 1] - pair; count > 1; count -= count / 2) {
    pair += rows.out.pairs[2 * (pair + count / 2) + 1] <= partner ? count / 2 : 0;
  }
  return rows.out.by_positions + 3 * pair * rows.row_size;
}

}  // namespace

void describe(const DescriptorPlan& plan, const Atoms& atoms, const Batch& batch,
              Workspace& workspace, const DescriptorRows& rows) {
  const Descriptors& out = rows.out;
  const auto by_lane = [&](auto row_of) {
    LaneRows starts{};
    for (int lane = 0; lane < batch.count; ++lane)
      starts.of[lane] = row_of(batch.atoms[lane], lane);
    return starts;
  };
  Environment environment;
  auto [values, radials] = node_values(plan.site, atoms, batch, workspace, environment);
  store_values(plan, values, by_lane([&](int centre, int) {
                 const int64_t atom = rows.owners[centre];
                 return out.values + (out.rows ? out.rows[atom] : atom) * rows.row_size;
               }));
  if (!out.by_positions && !out.by_strain) return;

  BatchDerivatives derivatives(plan, values, workspace, rows);
  for (size_t g = 0; g < plan.groups.size(); ++g) {
    const auto [slots, count] = environment.groups[g];
    for (const Slot* slot = slots; slot < slots + count; ++slot) {
      const auto to_neighbour = [&](int centre, int lane) {
        const int neighbour = slot->neighbour[lane];
        const bool stores = out.by_positions && neighbour != centre;
        return stores ? pair_rows(rows, centre, neighbour) : nullptr;
      };
      derivatives.add_slot(g, *slot, radials, by_lane(to_neighbour));
      radials += radial_stride(plan.site.groups[g]);
    }
  }
  const auto to_itself = [&](int centre, int) { return pair_rows(rows, centre, centre); };
  const auto to_strain = [&](int centre, int) {
    return out.by_strain + 6 * rows.owners[centre] * rows.row_size;
  };
  if (out.by_positions) derivatives.store_sums(0, 3, by_lane(to_itself));
  if (out.by_strain) derivatives.store_sums(3, 6, by_lane(to_strain));
}

}  // namespace deltace::DELTACE_ISA
