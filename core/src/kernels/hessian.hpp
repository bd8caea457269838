// The second derivatives of a site's energy by its bonds. With J = dA/d(bonds) they are the sum of
//   Jᵀ C J, where C = d²E/dA² with dE/d(output) held fixed;
//   a 3 × 3 block for each bond, from dE/dA and the second derivatives of A; and
//   the embedding's curvature, times outer products of the gradients of what it depends on.
#pragma once

#include "../plan_hessian.hpp"
#include "coupling.hpp"
#include "jets.hpp"
#include "quadratic.hpp"

namespace deltace::DELTACE_ISA {

/// J is multiplied by C for as many bonds at once as fit the registers.
constexpr int kTileBonds = kRegisters / 16, kTileWidth = 3 * kTileBonds;

/// Fills the stored entries of C. `nodes` has its values and gradients, and zeros for tangents.
inline void density_curvatures(const SitePlan& plan, const HessianPlan& hessian,
                               const Vector* weights, Vector* nodes, Vector* spare,
                               Vector* entries) {
  const Vector* const values = nodes + kValues * plan.node_end;
  Vector* const gradient_tangents = nodes + kGradientTangents * plan.node_end;
  __builtin_memset(entries, 0, hessian.entry_count * sizeof(Vector));
  for (const ColumnPass& pass : hessian.passes) {
    nodes[pass.seed] = splat(1);
    for (const CouplingRun& run : pass.forward) {
      couple(run, nodes, nodes, spare);
      for (const Link& link : run.links) {
        for (int k = link.product; k <= link.product + 2 * run.l; ++k) nodes[k] += spare[k];
      }
    }
    for (const auto [target, source, size, output, weight] : pass.form) {
      const Vector factor = weight * weights[output];
      for (int m = 0; m < size; ++m) nodes[target + m] += factor * nodes[source + m];
    }
    for (const CouplingRun& run : pass.moved_factors) couple_reverse(run, nodes, gradient_tangents);
    for (const CouplingRun& run : pass.reverse) couple_reverse(run, values, gradient_tangents);
    for (const auto [source, target] : pass.results) entries[target] = nodes[source];
    for (const auto [offset, size] : pass.written) clear(nodes + offset, size);
  }
}

/// C times a tile of J, from [density][kTileWidth] to [kTileWidth][stride].
DELTACE_KERNEL inline void multiply_strips(const std::vector<Strip>& strips, const Vector* entries,
                                           const Vector* jacobian, Vector* products, int stride) {
  for (const Strip& strip : strips) {
    Vector tile[kStripRows][kTileWidth];
    DELTACE_UNROLL
    for (int k = 0; k < kStripRows * kTileWidth; ++k)
      tile[k / kTileWidth][k % kTileWidth] = Vector{};
    const Vector* entry = entries + strip.first_entry;
    for (const int32_t column : strip.columns) {
      const Vector* const factors = jacobian + column * kTileWidth;
      DELTACE_UNROLL
      for (int r = 0; r < kStripRows; ++r) {
        DELTACE_UNROLL
        for (int k = 0; k < kTileWidth; ++k) tile[r][k] += entry[r] * factors[k];
      }
      entry += kStripRows;
    }
    DELTACE_UNROLL
    for (int r = 0; r < kStripRows; ++r) {
      DELTACE_UNROLL
      for (int k = 0; k < kTileWidth; ++k) products[k * stride + strip.rows[r]] = tile[r][k];
    }
  }
}

/// Works out the site Hessians of one batch, a row of blocks at a time. Bonds are counted through
/// the groups in order.
class BatchHessian {
 public:
  BatchHessian(const SitePlan& plan, const Environment& environment, const Vector* values,
               const Vector* radials, Workspace& workspace, SiteHessians& out)
      : plan_(plan),
        environment_(environment),
        values_(values),
        radials_(radials),
        workspace_(workspace),
        out_(out) {
    for (size_t g = 0; g < plan.groups.size(); ++g) bonds_ += environment.groups[g].count;
    if (bonds_ > kMaxHessianBonds) throw_too_many_bonds(environment.atoms[0]);
    const size_t row_size = 9 * (bonds_ + 1) + kLanes, nodes = plan.node_end;
    const std::pair<Vector**, size_t> arrays[] = {
        {&nodes_, kGradients * nodes + plan.quadratic.gradient_size},
        {&spare_, nodes},
        {&jacobian_, size_t(kTileWidth) * plan.density_end},
        {&products_, size_t(kTileWidth) * plan.density_end},
        {&curvatures_, inputs_ * inputs_},
        {&input_gradients_, inputs_ * 3 * bonds_},
        {&row_, row_size},
        {&centre_row_, row_size}};
    size_t total = 0;
    for (const auto& [array, size] : arrays) total += size;
    Vector* next = workspace.tangents.reserve<Vector>(total);
    clear(next, int(total));
    for (const auto& [array, size] : arrays) *array = std::exchange(next, next + size);
    gradients_ = nodes_ + kGradients * nodes;
    __builtin_memcpy(nodes_ + kValues * nodes, values, nodes * sizeof(Vector));

    out.member_count = bonds_ + 1;
    out.stride = 9 * SiteHessians::row_start(bonds_ + 1) + kLanes;
    out.blocks.reserve<double>(kLanes * out.stride);
    out.members.reserve<int32_t>(kLanes * out.member_count);
  }

  /// Returns the sum of each centre's own block, which is finite only if all entries are.
  Vector compute(const HessianPlan& hessian) {
    Vector weights[kMaxOutputs];
    site_outputs(plan_, values_, gradients_, weights);
    find_embedding_curvatures(weights);
    site_energies(plan_, environment_, weights, nearest_);
    find_input_gradients();
    reverse(weights);
    Vector* const entries = workspace_.gradients.reserve<Vector>(hessian.entry_count + 1);
    density_curvatures(plan_, hessian, weights, nodes_, spare_, entries);

    const Vector* radials = radials_;
    for (int g = 0, bond = 0; g < int(plan_.groups.size()); ++g) {
      const Group& group = plan_.groups[g];
      const auto [slots, count] = environment_.groups[g];
      for (int first = 0; first < count; first += kTileBonds) {
        const int size = count - first < kTileBonds ? count - first : kTileBonds;
        Jet own_blocks[kTileBonds] = {};
        clear(jacobian_, kTileWidth * plan_.density_end);
        for (int t = 0; t < size; ++t, radials += radial_stride(group)) {
          bond_jets(group, slots[first + t], radials, gradients_, workspace_, jacobian_ + 3 * t,
                    kTileWidth, own_blocks[t]);
        }
        multiply_strips(hessian.strips[g], entries, jacobian_, products_, plan_.density_end);
        for (int t = 0; t < size; ++t) {
          finish_row(bond++, slots[first + t], products_ + 3 * t * plan_.density_end,
                     own_blocks[t]);
        }
      }
    }

    Vector* const own = centre_row_ + 9 * bonds_;
    for (int k = 0; k < 9 * bonds_; ++k) own[k % 9] -= centre_row_[k];
    store_row(bonds_, centre_row_, environment_.atoms);
    Vector check{};
    for (int k = 0; k < 9; ++k) check += own[k];
    return check;
  }

 private:
  /// The gradient by every node of the outputs' sum with these weights.
  void reverse(const Vector* weights) {
    Vector outputs[kMaxOutputs];
    site_outputs(plan_, values_, gradients_, outputs);
    weigh_gradients(plan_, weights, gradients_);
    for (size_t k = plan_.couplings.size(); k-- > 0;) {
      couple_reverse(plan_.couplings[k], values_, gradients_);
    }
  }

  /// Sets target[bond × stride + axis] to Jᵀ `by_density`, for the first `count` bonds.
  void to_bonds(const Vector* by_density, int count, Vector* target, int stride) {
    const Vector* radials = radials_;
    for (int g = 0; count > 0; ++g) {
      SlotRange slots = environment_.groups[g];
      if (slots.count > count) slots.count = count;
      bond_gradients(plan_.groups[g], slots, radials, by_density);
      for (int k = 0; k < slots.count; ++k, target += stride) {
        for (int a = 0; a < 3; ++a) target[a] = slots.first[k].gradient[a];
      }
      radials += size_t(slots.count) * radial_stride(plan_.groups[g]);
      count -= slots.count;
    }
  }

  void find_embedding_curvatures(const Vector* outputs) {
    Vector* const by_length = input_gradients_ + (inputs_ - 1) * 3 * bonds_;
    for (int lane = 0; lane < kLanes; ++lane) {
      Derivatives step{1, 0, 0};
      Slot* slot = nullptr;
      if (plan_.embedding.switch_kind == Switch::kNearestBond) {
        step = bond_switch(plan_, environment_, lane, slot);
      }
      embedding_curvatures(plan_.embedding, reinterpret_cast<const double*>(outputs) + lane, kLanes,
                           step, reinterpret_cast<double*>(curvatures_) + lane);
      for (int a = 0; slot && a < 3; ++a) {
        by_length[3 * (slot - environment_.groups[0].first) + a][lane] = slot->direction[a][lane];
      }
    }
  }

  void find_input_gradients() {
    for (size_t p = 0; p < inputs_; ++p) {
      for (size_t q = 0; q < inputs_; ++q) is_curved_[p] |= any(curvatures_[p * inputs_ + q] != 0);
      if (!is_curved_[p] || p == inputs_ - 1) continue;
      Vector weights[kMaxOutputs] = {};
      weights[p] = splat(1);
      reverse(weights);
      to_bonds(gradients_, bonds_, input_gradients_ + p * 3 * bonds_, 3);
    }
  }

  void add_embedding(int bond) {
    for (size_t p = 0; p < inputs_; ++p) {
      if (!is_curved_[p]) continue;
      const Vector* const gradient = input_gradients_ + p * 3 * bonds_;
      for (int a = 0; a < 3; ++a) {
        Vector factor{};
        for (size_t q = 0; q < inputs_; ++q) {
          factor += curvatures_[p * inputs_ + q] * input_gradients_[(q * bonds_ + bond) * 3 + a];
        }
        for (int k = 0; k <= bond; ++k) {
          for (int b = 0; b < 3; ++b) row_[9 * k + 3 * a + b] += factor * gradient[3 * k + b];
        }
      }
    }
  }

  /// `products` are C J for the three axes of this bond.
  void finish_row(int bond, const Slot& slot, const Vector* products, const Jet& own_block) {
    for (int a = 0; a < 3; ++a) {
      to_bonds(products + a * plan_.density_end, bond + 1, row_ + 3 * a, 9);
    }
    add_embedding(bond);
    Vector switch_slope{};
    for (int lane = 0; lane < kLanes; ++lane) {
      if (nearest_[lane].slot == &slot) switch_slope[lane] = nearest_[lane].energy_slope;
    }
    const Jet own = own_block + of_length(slot, Vector{}, switch_slope, Vector{});
    for (int k = 0; k < 9; ++k) {
      row_[9 * bond + 3 * kRowAxis[k] + kColumnAxis[k]] += own.curvature[k < 6 ? k : k - 3];
    }

    // Moving the centre moves every bond the opposite way.
    Vector column_sum[9] = {};
    for (int k = 0; k < 9 * (bond + 1); ++k) centre_row_[k] -= row_[k];
    for (int k = 0; k < bond; ++k) {
      DELTACE_UNROLL
      for (int e = 0; e < 9; ++e) column_sum[e] += row_[9 * k + e];
    }
    for (int e = 0; e < 9; ++e) centre_row_[9 * bond + e] -= column_sum[e % 3 * 3 + e / 3];
    store_row(bond, row_, slot.neighbour);
  }

  /// Rows must come in order, since each writes up to a vector beyond its end.
  void store_row(int member, const Vector* row, const int32_t* atoms) {
    double* const target = out_.blocks.data<double>() + 9 * SiteHessians::row_start(member);
    for (int first = 0; first < 9 * (member + 1); first += kLanes) {
      Vector square[kLanes];
      DELTACE_UNROLL
      for (int k = 0; k < kLanes; ++k) square[k] = row[first + k];
      transpose(square);
      DELTACE_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        *reinterpret_cast<UnalignedVector*>(target + lane * out_.stride + first) = square[lane];
      }
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      out_.members.data<int32_t>()[lane * out_.member_count + member] = atoms[lane];
    }
  }

  const SitePlan& plan_;
  const Environment& environment_;
  const Vector *values_, *radials_;
  Workspace& workspace_;
  SiteHessians& out_;
  int bonds_ = 0;
  /// Of the embedding: the outputs, and then the length of the bond that sets the switch.
  const size_t inputs_ = plan_.embedding.outputs() + 1;
  bool is_curved_[kMaxOutputs + 1] = {};
  NearestBond nearest_[kLanes] = {};

  Vector *nodes_, *gradients_, *spare_, *jacobian_, *products_;
  Vector* curvatures_;       ///< [input][input]
  Vector* input_gradients_;  ///< [input][bond][3]; zero for an output that is not curved.
  Vector *row_, *centre_row_;
};

}  // namespace deltace::DELTACE_ISA
